import pytest
from hypothesis import given
from hypothesis import strategies as st

from indexer.base.cursor import Cursor
from indexer.base.errors import MalformedError
from indexer.base.source import ByteSource, MemorySource, SliceSource


class Paged(ByteSource):
    def __init__(self, data, page_size):
        self.data, self.page_size, self.size = data, page_size, len(data)

    def page(self, offset):
        start = offset - offset % self.page_size
        return start, memoryview(self.data[start : start + self.page_size])


# The examples of the DWARF 5 standard, tables 7.7 and 7.8, and the extremes.
@pytest.mark.parametrize(
    ("encoded", "value"),
    [("02", 2), ("7f", 127), ("8001", 128), ("b964", 12857), ("ff" * 9 + "01", 2**64 - 1)],
)
def test_unsigned_leb128(encoded, value):
    assert Cursor(MemorySource(bytes.fromhex(encoded)), "test").uleb() == value


@pytest.mark.parametrize(
    ("encoded", "value"),
    [("7e", -2), ("ff00", 127), ("817f", -127), ("ff7e", -129), ("80" * 9 + "7f", -(2**63))],
)
def test_signed_leb128(encoded, value):
    assert Cursor(MemorySource(bytes.fromhex(encoded)), "test").sleb() == value


STEPS = st.tuples(st.sampled_from(["uint", "sint", "take", "string", "seek"]), st.integers(1, 8))


@given(st.binary(max_size=60), st.integers(1, 9), st.booleans(), st.lists(STEPS, max_size=30))
def test_reads_do_not_depend_on_where_pages_end(data, page_size, big_endian, steps):
    source = SliceSource(Paged(b"before" + data + b"after\0", page_size), 6, len(data))
    cursor = Cursor(source, "section", big_endian)
    order = "big" if big_endian else "little"
    position = 0
    for step, number in steps:
        if step == "seek":
            position = len(data) * number // 8
            cursor.seek(position)
            continue
        end = (data + b"\0").index(0, position) + 1 if step == "string" else position + number
        arguments = () if step == "string" else (number,)
        if end > len(data):
            with pytest.raises(MalformedError, match="section at offset"):
                getattr(cursor, step)(*arguments)
            return
        raw = data[position:end]
        expected = {"take": raw, "string": raw[:-1]}.get(
            step, int.from_bytes(raw, order, signed=step == "sint")
        )
        assert getattr(cursor, step)(*arguments) == expected
        position = end


def test_a_huge_length_does_not_wrap_around():
    cursor = Cursor(MemorySource(bytes(16)), "test")
    cursor.skip(8)
    for move in (cursor.skip, cursor.take, cursor.narrow, cursor.seek):
        with pytest.raises(MalformedError):
            move(2**64 - 4)
