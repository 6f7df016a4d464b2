"""Logs as they arrive: compressed by the real tools, cut short, with NULs or odd line ends."""

import random
import subprocess
import zlib

import pytest
import zstandard

from indexer.base.limits import Limits
from symserver.text.forms import FORMS
from symserver.text.log_input import LogInput
from tests.traces.support import rewriter, rewritten

FRAME = "/srv/app(+0x1295)[0x401295]"
LOG = "".join(f"line {n} {random.Random(n).getrandbits(200):x}\n" for n in range(6000)).encode()


def packed(tool, data):
    return subprocess.run([tool, "-1c"], input=data, capture_output=True, check=True).stdout


def content(log):
    return "".join(line for batch in log.batches() for line in batch).encode()


@pytest.mark.parametrize("tool", ["gzip", "xz", "zstd", "bzip2"])
def test_members_are_joined_and_what_is_whole_is_kept(tool):
    member = packed(tool, LOG)
    data = member * 2
    whole = LogInput([data[:1], data[1:3], data[3:5000], data[5000:]], Limits())
    assert (content(whole), whole.damage) == (LOG * 2, None)
    cut = LogInput([data[: -len(member) // 4]], Limits())
    kept = content(cut)
    assert (LOG * 2).startswith(kept) and len(kept) > len(LOG) * 1.25
    assert f"{tool} stream is cut short" in cut.damage


@pytest.mark.parametrize("kind", ["gzip", "zstd", "\r", "\0", "\r\n"])
def test_a_followed_log_comes_out_before_more_is_asked_for(kind):
    lines = [f"{'x' * size}{kind if len(kind) < 3 else chr(10)}" for size in (9, 3000, 1, 700_000)]
    gzip, zstd = zlib.compressobj(wbits=31), zstandard.ZstdCompressor().compressobj()
    encode = {
        "gzip": lambda data: gzip.compress(data) + gzip.flush(zlib.Z_SYNC_FLUSH),
        "zstd": lambda data: zstd.compress(data) + zstd.flush(zstandard.COMPRESSOBJ_FLUSH_BLOCK),
    }.get(kind, bytes)
    seen = []

    def writer():
        for count, line in enumerate(lines, 1):
            yield encode(line.encode())
            assert seen == lines[:count]

    for batch in LogInput(writer(), Limits()).batches():
        seen += batch
    assert seen == lines


def test_a_crlf_may_be_split_between_reads():
    batches = LogInput([b"first\r\nsecond\r", b"\nthird\r"], Limits()).batches()
    assert [line for batch in batches for line in batch] == ["first\r\n", "second\r\n", "third\r"]


def test_nuls_and_lone_crs_separate_frames():
    alone, hole = rewritten(FRAME), "\0" * 100_000
    assert alone.count("\n") == 1
    assert rewritten(f"{hole}{FRAME}\0{FRAME}\n") == f"{hole}{alone}\0{alone}\n"
    assert rewritten(f"{FRAME}\r" * 2) == f"{alone}\n".replace("\n", "\r") * 2
    trace = rewriter().as_json(["one\0", f"{FRAME}\n", FRAME])
    assert [line.input_line for line in trace.lines] == [1, 2]


def test_the_summary_says_what_was_not_understood():
    strange = ["boot\n", "at <0x55fe8379a295>\n", "flags 0x1\n", '{"pc":"0x55fe8379a295"}\n']
    [forms, left, _] = [line for line in rewriter().as_json(strange).summary if "input" not in line]
    assert forms.startswith("no frame was recognised")
    assert all(form.name in forms for form in FORMS)
    assert left == "2 lines with addresses were left alone, from line 2 on"
    summary = "\n".join(rewriter().as_json([FRAME]).summary)
    assert "no frame" not in summary and "left alone" not in summary
