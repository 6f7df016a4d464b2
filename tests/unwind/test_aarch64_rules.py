"""What aadwarf64 and the LSB allow in call frame information, though few compilers write it yet."""

import struct
from types import SimpleNamespace

import pytest

from indexer.base.errors import MalformedError
from indexer.dwarf.cfi.entries import FrameSection
from indexer.tables.unwinding import call_frames
from symserver.process.model import MemoryMap, listed_mapping
from symserver.profiles.perf.unwinding import SampleUnwinder
from symserver.unwind import Unwinder
from tests.fuzz.targets._symbolizer import Inventor
from tests.fuzz.targets.cfi import _collect
from tests.support.tools import build_program, symbols

STACK, SIGNATURE = 0x7000_0000, 0x35 << 48
SAVES_X30 = ".cfi_def_cfa_offset 16; .cfi_offset x30, -8"
RULES = {
    "negate": ".cfi_b_key_frame; .cfi_mte_tagged_frame; .cfi_negate_ra_state",
    "negate_with_pc": ".cfi_escape 0x2c",
    "set_ra_state": ".cfi_escape 0x2b, 2, 0x7f",
    "by_expression": ".cfi_escape 0x16, 34, 1, 0x31",
    "remembered": ".cfi_negate_ra_state; .cfi_remember_state; .cfi_escape 0x2b, 0, 0;"
    ".cfi_restore_state",
    "unsigned": ".cfi_escape 0x2b, 1, 0, 0x2b, 0, 0",
    "saves_z8": ".cfi_offset 104, -16",
    "saves_vg": ".cfi_offset 46, -16",
    "sized_by_vg": ".cfi_escape 0x0f, 8, 0x8f, 0, 0x92, 46, 0, 0x38, 0x1e, 0x22",  # sp + 8 * VG
}
# These have the instructions by which musl's are recognised, and no CFI.
MOVES = "; ".join(f"mov x{number}, x{number + 2}" for number in range(6))
CLONE = "mov x8, 220; svc 0; {0}: cbz x0, 1f; ret; 1: {1} ldp x1, x0, [sp], 16; blr x1; {0}_end:"
SOURCE = "\n".join(
    [
        "top: .cfi_startproc; .cfi_undefined x30; nop; caller: nop; .cfi_endproc",
        *(f"{n}: .cfi_startproc; {SAVES_X30}; {r}; nop; .cfi_endproc" for n, r in RULES.items()),
        f"mov x8, x1; {MOVES}; svc 0; cancellable: ret",
        CLONE.format("clone", ""),
        CLONE.format("clone2", "mov x29, 0;"),
        "nop\n",
    ]
)


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    compiler = "clang-19 --target=aarch64-linux-gnu -shared -nostdlib -fuse-ld=lld"
    path = build_program(tmp_path_factory.mktemp("rules"), compiler, {"a.s": SOURCE})
    info = _collect(path.read_bytes())
    [code] = info.segments
    mapping = listed_mapping(code.address, code.address + code.size, code.offset, "ab", "/lib")
    provider, memory_map = Inventor(call_frames.encode(info)), MemoryMap([mapping])
    at = {name: address for name, (address, _) in symbols(path).items()}

    def unwind(name, words=(0, 0), sp=STACK, **registers):
        unwinder, stack = Unwinder(provider), struct.pack(f"<{len(words)}Q", *words)
        return unwinder.unwind(
            *(unwinder.address_space(memory_map), "aarch64"),
            *({"pc": at[name], "sp": sp, **registers}, stack, STACK),
            keep_registers=True,
            vector_registers={72: b"\xee" * 16},
        )

    return SimpleNamespace(at=at, unwind=unwind, provider=provider, memory_map=memory_map)


@pytest.mark.parametrize("name", list(RULES)[:5])
def test_each_way_to_say_that_the_return_address_is_signed(library, name):
    stack = library.unwind(name, (0, library.at["caller"] | SIGNATURE))
    assert (stack.addresses[1:], stack.stopped) == ([library.at["caller"]], None)


def test_an_address_that_is_not_signed_keeps_all_its_bits(library):
    stack = library.unwind("unsigned", (0, library.at["caller"] | SIGNATURE))
    assert stack.stopped == "bad_return_address"


def test_a_stack_pointer_may_have_a_memory_tag(library):
    stack = library.unwind("unsigned", (0, library.at["caller"]), sp=STACK | 0xB << 56)
    assert (stack.addresses[1:], stack.stopped) == ([library.at["caller"]], None)


@pytest.mark.parametrize(("name", "number"), [("saves_z8", 72), ("saves_vg", 46)])
def test_rules_restore_vg_and_a_vector_under_its_sve_number(library, name, number):
    stack = library.unwind(name, (4, library.at["caller"]), vg=8)
    assert stack.registers[1].get(number) == struct.pack("<Q", 4)


def test_vg_is_given_by_name_or_at_bit_46_of_perfs_mask(library):
    at = library.at
    words, expected = (0, 0, 0, at["caller"]), [at["sized_by_vg"], at["caller"]]
    assert library.unwind("sized_by_vg", words, vg=4).addresses == expected
    assert library.unwind("sized_by_vg", words).stopped == "missing_register"
    registers, stack = (STACK, at["sized_by_vg"], 4), struct.pack("<4Q", *words)
    state = SimpleNamespace(is_32_bit=False, registers=registers, stack=stack)
    unwinder, mask = SampleUnwinder("aarch64", library.provider, None), 3 << 31 | 1 << 46
    assert unwinder.unwind(library.memory_map, mask, state).addresses == expected


@pytest.mark.parametrize("name", ["cancellable", "clone", "clone2"])
def test_musls_routines_return_by_the_link_register(library, name):
    caller = library.at["caller"]
    stack = library.unwind(name, x0=1, x30=caller)
    assert (stack.addresses[1:], stack.stopped, stack.guessed) == ([caller], None, [])


@pytest.mark.parametrize("name", ["clone", "clone2"])
def test_a_thread_that_musl_made_ends_in_clone(library, name):
    just_made = library.unwind(name, x0=0, x30=library.at["caller"])
    running = library.unwind("unsigned", (0, library.at[f"{name}_end"]))
    assert (len(just_made.addresses), just_made.stopped) == (1, None)
    assert (len(running.addresses), running.stopped) == (2, None)


def test_an_unknown_augmentation_matters_only_before_the_encoding():
    def section(letters):
        cie = bytes(4) + b"\x01" + letters + b"\0\x04\x78\x1e\x01\x00"
        fde = struct.pack("<IQQx", len(cie) + 8, 0x100, 0x10)
        return FrameSection(b"".join(struct.pack("<I", len(e)) + e for e in (cie, fde)), 0, 8)

    assert [(fde.start, fde.end) for _, fde in section(b"zQ").scan()] == [(0x100, 0x110)]
    with pytest.raises(MalformedError, match="unknown augmentation"):
        list(section(b"zQR").scan())
