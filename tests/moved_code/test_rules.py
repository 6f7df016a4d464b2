"""Mappings that this machine's kernel and tools cannot be made to produce."""

import pytest

from symserver.process.file_layout import MappedCode, shift_at, shifts_to
from symserver.wire.crashes.segments import LinkedSegment

_STORED = [LinkedSegment(0x12340, 0x22340, 0x25000)]


@pytest.mark.parametrize(
    ("offset", "size", "own", "shift"),
    [
        pytest.param(0x10000, 0x30000, None, 0, id="pages of 64 KiB"),
        pytest.param(0x30000, 0x10000, None, 0, id="the last page of 64 KiB"),
        pytest.param(0x20000, 0x30000, None, -0x10000, id="moved by a page of 64 KiB"),
        pytest.param(0x14000, 0x3000, None, 0, id="a part"),
        pytest.param(0, 0x81000, None, 0, id="the whole image"),
        pytest.param(0x31000, 0x9000, None, None, id="across the end"),
        pytest.param(0x12000, 0x26000, (0x12340, 0x3E_0002_2340, 0x25000), 0, id="prelinked"),
        pytest.param(0x14000, 0x3000, (0x14400, 0x23400, 0x23F40), -0x1000, id="trimmed and moved"),
    ],
)
def test_a_mapping_is_placed_in_the_stored_file(offset, size, own, shift):
    code = MappedCode(offset, size, None, own and LinkedSegment(*own))
    assert shifts_to(_STORED, frozenset([code])) == {code: shift}


def test_two_layouts_at_one_path_place_only_the_offsets_that_one_of_them_holds():
    both = frozenset(MappedCode(offset, 0x26000, None) for offset in (0x12000, 0x13000))
    shifts = shifts_to(_STORED, both)
    assert [shift_at(shifts, at) for at in (0x12400, 0x20000, 0x38100)] == [0, None, -0x1000]
