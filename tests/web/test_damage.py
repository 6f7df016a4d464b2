"""A stored file with a changed byte gets no 200, however it is asked for."""

import random

import pytest

from tests.support.product import index, serving
from tests.support.tools import build_id, build_program


@pytest.mark.parametrize("padding", [0, 3_000_000])
def test_a_flipped_byte_is_refused_before_the_status_line(tmp_path, padding):
    program = build_program(tmp_path / "tree")
    program.write_bytes(program.read_bytes() + random.Random(1).randbytes(padding))
    data = tmp_path / "data"
    index(data, program)
    [blob] = data.glob("blobs/*/*")
    stored = bytearray(blob.read_bytes())
    stored[len(stored) * 3 // 4] ^= 1
    blob.write_bytes(stored)
    path = f"/buildid/{build_id(program)}/debuginfo"
    with serving(data) as server:
        for headers in ({}, {"Accept-Encoding": "zstd"}):
            answer = server.get(path, headers)
            assert (answer.status, b"damaged" in answer.body) == (503, True)
        index(data, "--force", program)
        assert server.get(path).body == program.read_bytes()
