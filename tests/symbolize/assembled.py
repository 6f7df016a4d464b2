"""DWARF that no compiler would make, written as assembly: one unit, over 64 bytes of code."""

from tests.support.tools import address_of, build_id, shell, write_files

_NAME, _TYPE, _ORIGIN = (0x03, 0x08), (0x49, 0x13), (0x31, 0x13)
_EXTENT = (0x11, 0x01, 0x12, 0x0B)
# By the name of its macro: the tag, whether it has children, attributes and forms, and values.
_KINDS = {
    "unit": (0x11, 1, (*_EXTENT, 0x10, 0x0B, 0x13, 0x0B), ".quad code; .byte 64, 0, 0x0c"),
    "function a, b": (0x2E, 1, (*_NAME, *_EXTENT), r'.asciz "\a"; .quad code+\b; .byte 1'),
    "instance a, b": (0x2E, 0, (*_ORIGIN, *_EXTENT), r".long \a-start; .quad code+\b; .byte 1"),
    "inlined a": (0x1D, 1, (*_NAME, *_EXTENT), r'.asciz "inlined"; .quad code+\a; .byte 1'),
    "scattered": (0x2E, 0, (0x55, 0x17), ".long 0"),
    "block a": (0x0B, 1, _EXTENT, r".quad code+\a; .byte 1"),
    "link a": (0x2E, 0, _ORIGIN, r".long \a-start"),
    "named a": (0x2E, 0, _NAME, r'.asciz "\a"'),
    "seven a": (0x34, 0, (*_NAME, *_TYPE, 0x1C, 0x0B), r'.asciz "v"; .long \a-start; .byte 7'),
    "copy a": (0x34, 0, (*_NAME, *_ORIGIN, 0x1C, 0x0B), r'.asciz "v"; .long \a-start; .byte 7'),
    "integer": (0x24, 0, (*_NAME, 0x0B, 0x0B, 0x3E, 0x0B), '.asciz "int"; .byte 4, 5'),
    "pointer a": (0x0F, 0, _TYPE, r".long \a-start"),
    "typedef a": (0x16, 0, (*_NAME, *_TYPE), r'.asciz "t"; .long \a-start'),
    "vector a": (0x01, 1, (0x2107, 0x19, *_TYPE), r".long \a-start"),
    "length": (0x21, 0, (0x37, 0x0B), ".byte 2"),
    "signature": (0x15, 1, (0x27, 0x19), ""),
    "parameter a": (0x05, 0, _TYPE, r".long \a-start"),
}
END = ".byte 0"


def chain(label, kind, count, last):
    """`count` entries that each refer to the next, then `last`. `kind` has {} for the next."""
    links = [f"{label}{n}: {kind.format(f'{label}{n + 1}')}" for n in range(count)]
    return "\n".join([*links, f"{label}{count}: {last}"])


def nested(entry, count, innermost=""):
    return f".rept {count}; {entry}; .endr; {innermost}; .fill {count}"


def assemble(directory, entries, program="", geometry=(1, 1), more=""):
    """The file, its build-id and the code's address. `geometry` is an instruction's size and
    its number of operations. The line program starts at the code, on line 1 of a.c."""
    lines = [".text; .globl code; .type code, @function; code: .fill 64; .size code, 64"]
    lines.append(".section .debug_abbrev")
    for number, (macro, (tag, children, forms, values)) in enumerate(_KINDS.items(), 1):
        lines.append(f".uleb128 {number}, {tag}, {children}, {', '.join(map(str, forms))}, 0, 0")
        lines.append(f".macro {macro}\n.byte {number}; {values}\n.endm")
    lines += [
        f"{END}; .section .debug_info",
        "start: .long 9f-start-4; .short 4; .long 0; .byte 8; unit",
        *entries,
        f"{END}; 9:",
        ".section .debug_line; .long 9f-.-4; .short 4; .long 8f-.-4",
        f".byte {geometry[0]}, {geometry[1]}, 1, 0, 4, 10, 0, 1, 1, 1, 1, 0, 0, 0, 1",
        '.byte 0; .asciz "a.c"; .byte 0, 0, 0, 0; 8: .byte 0, 9, 2; .quad code',
        program or ".byte 1",
        ".byte 0, 9, 2; .quad code+64; .byte 0, 1, 1; 9:",
        more,
    ]
    write_files(directory, {"a.s": "\n".join(lines) + "\n"})
    shell("as a.s -o a.o; ld --build-id -e code a.o -o prog", directory)
    path = directory / "prog"
    return path, build_id(path), address_of(path, "code")
