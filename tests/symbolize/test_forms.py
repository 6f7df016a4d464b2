"""Every form of the standard, in DWARF written by hand: compilers use only half of them."""

import pytest

from tests.support.tools import address_of, build_id, build_program
from tests.symbolize.answers import chain

# Form number, and a value in that form.
SKIPPED = [
    *[(0x01, ".quad 1"), (0x03, ".short 1; .byte 9"), (0x04, ".long 2; .byte 9, 9")],
    *[(0x05, ".short 9"), (0x06, ".long 9"), (0x07, ".quad 9"), (0x08, '.asciz "x"')],
    *[(0x09, ".uleb128 130; .fill 130,1,9"), (0x0A, ".byte 1, 9"), (0x0B, ".byte 9")],
    *[(0x0C, ".byte 1"), (0x0D, ".sleb128 -999"), (0x0E, ".long 0"), (0x0F, ".uleb128 999")],
    *[(0x10, ".long 9"), (0x11, ".byte 9"), (0x12, ".short 9"), (0x13, ".long 9")],
    *[(0x14, ".quad 9"), (0x15, ".uleb128 999"), (0x16, ".uleb128 0x16, 0x05; .short 9")],
    *[(0x17, ".long 9"), (0x18, ".byte 1, 9"), (0x19, ""), (0x1A, ".uleb128 999")],
    *[(0x1B, ".uleb128 999"), (0x1C, ".long 9"), (0x1D, ".long 9"), (0x1E, ".quad 9, 9")],
    *[(0x1F, ".long 9"), (0x20, ".quad 9"), ("0x21; .sleb128 -999", ""), (0x22, ".uleb128 999")],
    *[(0x23, ".uleb128 999"), (0x24, ".quad 9")],
    *[(first + size, f".fill {size},1,9") for first in (0x24, 0x28) for size in (1, 2, 3, 4)],
]
NAMES = [
    *[(0x08, '.asciz "named"'), (0x0E, ".long name"), (0x1F, ".long line_name")],
    *[(0x1A, ".uleb128 1"), (0x25, ".byte 1"), (0x26, ".short 1"), (0x27, ".byte 1, 0, 0")],
    *[(0x28, ".long 1"), (0x16, ".uleb128 0x0E; .long name")],
]
REFERENCES = [
    *[(0x11, ".byte origin - unit"), (0x12, ".short origin - unit")],
    *[(0x13, ".long origin - unit"), (0x14, ".quad origin - unit")],
    *[(0x15, ".uleb128 origin - unit"), (0x10, ".long origin")],
]
# How the function states its addresses: attributes with their forms, and the values.
EXTENTS = [
    ("0x11, 0x01, 0x12, 0x01", ".quad main, main + 4"),
    ("0x11, 0x1B, 0x12, 0x0F", ".uleb128 0, 4"),
    ("0x11, 0x29, 0x12, 0x2A", ".byte 0; .short 1"),
    ("0x11, 0x2B, 0x12, 0x2C", ".byte 0, 0, 0; .long 1"),
    ("0x11, 0x1B, 0x12, 0x2001", ".byte 0, 0; .long 4"),
    ("0x11, 0x01, 0x12, 0x21, 4", ".quad main"),
    *[("0x55, 0x17", f".long list{number}") for number in range(6)],
    ("0x55, 0x23", ".uleb128 0"),
]
CASES = [
    *((name, REFERENCES[0], EXTENTS[0]) for name in NAMES),
    *((NAMES[0], reference, EXTENTS[0]) for reference in REFERENCES[1:]),
    *((NAMES[0], REFERENCES[0], extent) for extent in EXTENTS[1:]),
]


def assembly(name, reference, extent):
    junk_forms = "\n".join(f".uleb128 0x2100, {form}" for form, _ in SKIPPED)
    junk_values = "\n".join(value for _, value in SKIPPED)
    return f"""
.file 0 "/src" "f.c"
.file 1 "f.c"
.text
.globl main
main: .loc 1 42 7
nop; nop; nop; ret
.section .note.GNU-stack
.section .debug_line
lines:
.section .debug_abbrev
.uleb128 1, 0x11, 1, 0x10, 0x17, 0x72, 0x17, 0x73, 0x17, 0x74, 0x17, 0, 0
.uleb128 2, 0x2E, 0, 0x03, {name[0]}, 0, 0
.uleb128 3, 0x34, 0
{junk_forms}
.uleb128 0, 0
.uleb128 900, 0x2E, 0
{junk_forms}
.uleb128 0x31, {reference[0]}, {extent[0]}, 0, 0, 0
.section .debug_info
unit: .long end - unit - 4; .short 5; .byte 1, 8; .long 0
.uleb128 1; .long lines, offsets, addresses, lists
origin: .uleb128 2; {name[1]}
.uleb128 3
{junk_values}
.uleb128 900
{junk_values}
{reference[1]}
{extent[1]}
.byte 0
end:
.section .debug_str
.asciz "wrong"
name: .asciz "named"
.section .debug_line_str, "MS", @progbits, 1
line_name: .asciz "named"
.section .debug_str_offsets
.long 12; .short 5, 0
offsets: .long 0, name
.section .debug_addr
.long 20; .short 5; .byte 8, 0
addresses: .quad main, main + 4
.section .debug_rnglists
.long lists_end - lists + 8; .short 5; .byte 8, 0; .long 1
lists: .long list3 - lists
list0: .byte 1, 0, 4, 0, 4, 0
list1: .byte 2, 0, 1, 0
list2: .byte 3, 0, 4, 0
list3: .byte 5; .quad main; .byte 4, 0, 4, 0
list4: .byte 6; .quad main, main + 4; .byte 0
list5: .byte 7; .quad main; .byte 4, 0
lists_end:
"""


def test_every_form(bench, tmp_path):
    programs = [
        build_program(tmp_path / str(number), "gcc", {"f.s": assembly(*case)})
        for number, case in enumerate(CASES)
    ]
    bench.add(tmp_path)
    for case, program in zip(CASES, programs, strict=True):
        main = address_of(program, "main")
        for result in bench.symbolize(build_id(program), [main, main + 3])["results"]:
            assert chain(result) == [("named", "f.c", 42)], case
            assert "reasons" not in result


@pytest.mark.parametrize(
    ("name", "reference", "cause"),
    [
        ((0x7E, ".byte 0"), REFERENCES[0], "unknown form 0x7e"),
        (NAMES[0], (0x13, ".long 0xffffff"), None),
        ((0x0E, ".long 0xffffff"), REFERENCES[0], None),
        (("0x0B, 0x31, 0x11", ".byte 0, origin - unit"), REFERENCES[0], None),  # refers to itself
    ],
)
def test_damage_is_named_and_the_symbol_still_answers(bench, tmp_path, name, reference, cause):
    program = build_program(tmp_path, "gcc", {"f.s": assembly(name, reference, EXTENTS[0])})
    bench.add(program)
    module = bench.symbolize(build_id(program), [address_of(program, "main")])
    [result] = module["results"]
    assert module["status"] == "found"
    assert result["frames"][0]["function"] == "main"
    assert result["reasons"] == ["malformed"]
    assert cause is None or cause in result["hint"]
