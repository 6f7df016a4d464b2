"""An ELF file as a scan examines it, then its sections and symbols. Anything else is kallsyms.

After the mark of MiniDebugInfo comes the inner file, which is compressed here.
"""

import contextlib
import lzma

from indexer.base.errors import MalformedError
from indexer.base.limits import Limits
from indexer.base.source import MemorySource
from indexer.elf.file import MAGIC, ElfFile
from indexer.elf.kallsyms import looks_like_kallsyms, read_kallsyms
from indexer.elf.layout import read_layout
from indexer.ingest.examine import examine_elf
from indexer.tables.debug_file import DebugFile
from indexer.tables.probes.biases import search_biases
from indexer.tables.probes.code import code_of
from indexer.tables.probes.model import Probe
from indexer.tables.probes.stages import Examination
from indexer.tables.resolvers.elf_symbols import add_elf_symbols
from indexer.tables.resolvers.kallsyms import add_kernel_symbols
from indexer.tables.symbol_builder import SymbolList, build_symbol_table
from indexer.tables.symbols import SymbolTable
from tests.packages.handmade import Section, elf_of
from tests.support import tools

_LIMITS = Limits(max_file_size=1 << 20)
_PROBES = [Probe(5, is_return=True, symbol="f", size=32), Probe(0x234, "file_offset", True)]
_MINI = b"mini"
_SOURCE = """int g(int); static int h(void) { return 1; } static void *r(void) { return h; }
__attribute__((visibility("hidden"), ifunc("r"))) int i(void);
int f(int x) { return g(x) + i(); }
"""
_SCRIPT = """
link='ld.lld-19 -shared --build-id -N -z norelro'
for target in x86_64 i386 aarch64 riscv64 powerpc64 mips64 armv7; do
  clang-19 --target=$target-linux-gnu -O1 -g -fPIC -fno-ident -c a.c -o $target.o
done
for target in x86_64 i386 aarch64 riscv64; do $link -S $target.o -o $target.so; done
$link -S -z force-ibt x86_64.o -o ibt.so
for style in gnu sysv; do
  $link --hash-style=$style i386.o -o $style.so && llvm-objcopy-19 --strip-sections $style.so
done
$link --compress-debug-sections=zstd i386.o -o zstd.so
objcopy --compress-debug-sections=zlib-gnu x86_64.o gnu.o
objcopy --compress-debug-sections=zlib x86_64.o
clang-19 -gsplit-dwarf -g -c a.c -o split.o && rm split.o
"""
_KALLSYMS = b"""ffffffff81000000 T _text
ffffffff81000000 t start
ffffffff81000040 D data
ffffffffc0000000 t probe\t[module]
"""


def seeds(directory):
    tools.write_files(directory, {"a.c": _SOURCE})
    tools.shell(_SCRIPT, directory)
    yield from (path.read_bytes() for path in sorted(directory.glob("*o")))
    yield _MINI + (directory / "i386.so").read_bytes()
    yield _KALLSYMS


def run(data):
    if data.startswith(_MINI):
        data = elf_of(Section(".gnu_debugdata", lzma.compress(data[len(_MINI) :], preset=0)))
    if not data.startswith(MAGIC):
        looks_like_kallsyms(data[:512])
        add_kernel_symbols(found := SymbolList(), read_kallsyms(MemorySource(data)))
        SymbolTable(build_symbol_table(found))
        return
    elf = ElfFile(MemorySource(data))
    examine_elf(elf, _LIMITS)
    code = code_of(elf)
    Examination(code, _PROBES).use_raw_symbols(lambda: elf)
    search_biases(code, [0x7000_0234], is_stepped_back=False)
    add_elf_symbols(found := SymbolList(layout=read_layout(elf, elf)), elf, elf)
    SymbolTable(build_symbol_table(found))
    file = DebugFile(elf, _LIMITS)
    for section in elf.sections:
        if section.has_content:
            with contextlib.suppress(MalformedError):  # which costs only that section
                content = file.content(section)
                assert len(content.read(0, content.size)) == content.size
