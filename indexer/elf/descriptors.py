"""In PowerPC64's ELFv1 ABI, a function's symbol points to a descriptor and not to its code."""

from bisect import bisect_right

from indexer.elf.file import ET_REL, ElfFile
from indexer.elf.symbols import Symbol


def follow_descriptors(symbols: list[Symbol], executable: ElfFile) -> list[Symbol]:
    """Moves each symbol in `.opd` to the code that its descriptor's first word points to."""
    table = executable.section(".opd") if executable.architecture.has_function_descriptors else None
    if table is None or executable.type == ET_REL:
        return symbols
    content = executable.read_section(table)
    word = executable.layout("Q", "Q")
    code = sorted((s.address, s.address + s.size) for s in executable.sections if s.is_code)
    # Old compilers name the code `.f`, and give `f` the size of the descriptor.
    dotted_sizes = {(s[0][1:], s[1]): s[2] for s in symbols if s[0].startswith(b".")}

    def follow(symbol: Symbol) -> Symbol:
        name, address, size, info, _ = symbol
        if not 0 <= address - table.address <= table.size - word.size:
            return symbol
        [entry] = word.unpack_from(content, address - table.address)
        position = bisect_right(code, entry, key=lambda area: area[0])
        end = code[position - 1][1] if position else 0
        size = dotted_sizes.get((name, entry), size)
        return (name, entry, size, info, end) if entry < end else symbol

    return list(map(follow, symbols))
