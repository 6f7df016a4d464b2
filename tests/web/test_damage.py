"""A stored file with a changed byte gets no 200, however it is asked for."""

import random

import pytest

from tests.store.support import blob_path, flip_byte
from tests.support.product import index, serving
from tests.support.tools import build_id, build_program
from tests.uploads.support import bearer, guarded_server
from tests.web.support import connect, head, response_on, workers_stopped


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


def test_no_part_is_cut_or_moved_and_no_verdict_outlives_a_change(tmp_path):
    table = ",".join(map(str, random.Random(1).randbytes(300)))
    code = f"const char a[900000] = {{{table}}}; int main(void) {{ return a[1]; }}\n//{'x' * 99}"
    program = build_program(tmp_path / "tree", sources={"m.c": code})
    program.write_bytes(content := program.read_bytes() + random.Random(2).randbytes(200_000))
    data = tmp_path / "data"
    index(data, tmp_path / "tree")
    prefix = f"/buildid/{build_id(program)}"
    zstd = {"Accept-Encoding": "zstd"}
    questions = [
        (f"{prefix}/debuginfo", {}),
        (f"{prefix}/debuginfo", zstd),
        (f"{prefix}/debuginfo", {"Range": "bytes=1-"}),
        (f"{prefix}/debuginfo", {"Range": "bytes=1000000-1000099"}),
        (f"{prefix}/section/.rodata", {}),
        (f"{prefix}/section/.debug_info", {}),
        (f"{prefix}/source{tmp_path}/tree/m.c", {}),
        (f"{prefix}/source{tmp_path}/tree/m.c", zstd),
    ]
    with serving(data, "--workers=1") as server:
        good = [server.get(*question).body for question in questions]
        assert (good[0], good[3], good[6]) == (content, content[1000000:1000100], code.encode())
        for blob, first in ((blob_path(data, content), 0), (blob_path(data, code.encode()), 6)):
            size = blob.stat().st_size
            # The frames here and there, then all of the seal and the seek table.
            for offset in (*range(0, size, size // 5), *range(size - 80, size)):
                flip_byte(blob, offset)
                answers = [server.get(*question) for question in questions]
                for answer, body in zip(answers, good, strict=True):
                    assert answer.status == 503 or answer.body == body, offset
                assert answers[first + 1].status == 503, offset
                flip_byte(blob, offset)
        assert [server.get(*question).body for question in questions] == good


def test_a_file_deleted_after_its_lookup_is_a_miss(tmp_path, sample):
    index(tmp_path, sample.full)
    with guarded_server(tmp_path) as server:
        server.symbolize(sample.build_id, [1])  # starts the worker
        with workers_stopped(server):  # the list of sections needs it
            client = connect(server, head(f"GET /buildid/{sample.build_id}/section/.text"))
            assert server.get(f"/buildid/{sample.build_id}").status == 200
            admin = bearer(server.tokens["admin"])
            assert (
                server.request("DELETE", f"/buildid/{sample.build_id}", None, admin).status == 204
            )
            assert not list(tmp_path.glob("blobs/*/*"))
        with client:
            assert response_on(client).status == 404
