"""The command lines of addr2line, llvm-symbolizer and elfutils' debuginfod."""
