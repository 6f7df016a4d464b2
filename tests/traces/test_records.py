"""Reports inside JSON and logfmt records. Python's own parsers say whether a record is whole."""

import json
import re
import shlex

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.traces.samples import SAMPLES
from tests.traces.support import rewriter, rewritten

FRAMES = [" 0x401234 [/srv/app+0x1234]", " 0x401240 [/srv/app+0x1240]", " 0x401250 [/a/é+0x1250]"]
REPORT = "".join(f"{frame}\n" for frame in FRAMES)
OTHER = {"time": "25 Dec 04:35", "pointer": "0x1234", "tags": [], "n": 1.50, "ok": None}


def go_json(value):
    """Other encoders escape more than Python's does."""
    return json.dumps(value).replace("/", "\\/").replace("+", "\\u002B")


WRAPPERS = {
    "string": (lambda text: json.dumps({**OTHER, "stack": text}), lambda r: json.loads(r)["stack"]),
    "escapes": (lambda text: go_json({"stack": text}), lambda r: json.loads(r)["stack"]),
    "nested": (
        lambda text: json.dumps([{"error": {"causes": [{"at": text}]}}], ensure_ascii=False),
        lambda r: json.loads(r)[0]["error"]["causes"][0]["at"],
    ),
    "json in json": (
        lambda text: json.dumps({"log": go_json({"msg": "it failed", "stack": text}) + "\n"}),
        lambda r: json.loads(json.loads(r)["log"])["stack"],
    ),
    "prefix": (
        lambda text: '5" disk stderr F ' + json.dumps({"stack": text}) + " (retried)",
        lambda r: json.loads(r[17:-10])["stack"],
    ),
    "long": (
        lambda text: json.dumps({"pad": "x y" * 30_000, "stack": text}),
        lambda r: json.loads(r)["stack"],
    ),
    "pretty": (
        lambda text: json.dumps({**OTHER, "stack": text}, indent=2),
        lambda r: json.loads(r)["stack"],
    ),
    "cut short": (
        lambda text: '{"a":' + json.dumps(text)[:-1],
        lambda r: json.loads(r + '"}')["a"],
    ),
    "logfmt": (
        lambda text: f'level=error msg="it failed" stack={json.dumps(text)} n=1',
        lambda r: json.loads(re.fullmatch(r'level=error msg="it failed" stack=(.*) n=1', r)[1]),
    ),
    "journal bytes": (
        lambda text: json.dumps({"_PID": "7", "MESSAGE": list(text.encode())}),
        lambda r: bytes(json.loads(r)["MESSAGE"]).decode(),
    ),
}


@pytest.mark.parametrize("wrapper", WRAPPERS)
def test_a_report_in_a_record_reads_as_it_does_alone(wrapper):
    wrap, unwrap = WRAPPERS[wrapper]
    for report in (REPORT, *SAMPLES.values()):
        alone, record = rewritten(report), wrap(report)
        assert unwrap(rewritten(record)) == alone
        assert rewritten(record).count("\n") == record.count("\n")
    assert rewritten(REPORT).count("(inlined)") == 3


def records_of(lines, **options):
    return "".join(
        json.dumps({**OTHER, "log": line, "cmd": "a b"}, **options) + "\n" for line in lines
    )


@pytest.mark.parametrize("indent", [None, 2])
def test_a_stack_may_have_one_record_for_each_line(indent):
    text = records_of([f"{frame}\n" for frame in FRAMES] * 2 + ["\n"] + FRAMES[:1], indent=indent)
    trace = rewriter().as_json(text.splitlines(keepends=True))
    assert [line.return_address for line in trace.lines] == [False, *[True] * 5, False]
    records = json.loads("[" + trace.text.replace("}\n{", "},{") + "]")
    assert len(records) == 8
    assert "".join(record["log"] for record in records[:3]) == rewritten(REPORT)


def test_a_header_in_an_earlier_record_counts():
    text = records_of(SAMPLES["systemd"].splitlines())
    trace = rewriter().as_json(text.splitlines(keepends=True))
    assert [(line.input_line, line.build_id) for line in trace.lines] == [
        (3, "ab" * 20),
        (4, "ab" * 20),
    ]


@pytest.mark.parametrize("indent", [None, 2])
def test_each_array_of_frames_is_a_stack_and_keeps_its_length(indent):
    text = json.dumps({"msg": "it failed", "threads": [FRAMES, FRAMES]}, indent=indent)
    trace = rewriter().as_json(text.splitlines(keepends=True))
    assert [line.return_address for line in trace.lines] == [False, True, True] * 2
    for frames in json.loads(trace.text)["threads"]:
        assert len(frames) == 3
        assert "\n".join(frames) + "\n" == rewritten(REPORT)


def test_only_new_text_is_new():
    before, after = (
        '{ "a" :1.0e0,"a":"\\u0041\\ud83d\\ude00\\ud800 \\/b\\u002Fapp[0x401234]',
        '\\t"}',
    )
    assert rewritten(before + after).startswith(before)
    assert rewritten(before + after).endswith(after)
    assert rewritten(before + after).count(" at ") == 2


def test_a_bare_logfmt_value_gets_quotes():
    frame = "/srv/app(+0x1295)[0x401295]"
    text = rewritten(f"level=error frame={frame} n=1\n")
    value = json.loads(re.fullmatch(r"level=error frame=(.*) n=1\n", text)[1])
    assert value == rewritten(frame)
    assert len(shlex.split(text)) == 3


@pytest.mark.parametrize(
    "prefix", ["{ ", '{"open": ', '{"a": "b c"} ', 'unit="a b" pid=1 ', '"main" ', 'said "', "pc="]
)
def test_a_line_that_only_looks_like_a_record_is_plain_text(prefix):
    frame = "0x401234 [/srv/app+0x1234]\n"
    lines = rewritten(frame).splitlines(keepends=True)
    assert rewritten(prefix + frame) == "".join(prefix + line for line in lines)


@given(st.text(), st.text(), st.booleans())
def test_any_text_around_a_frame_survives(before, after, ensure_ascii):
    record = {"a": before, "stack": f"{before}\n{FRAMES[0]}\n{after}", after + "b": 1}
    found = json.loads(rewritten(json.dumps(record, ensure_ascii=ensure_ascii)))
    assert found == {**record, "stack": f"{before}\n{rewritten(FRAMES[0])}\n{after}"}


@pytest.mark.parametrize(
    "piece", ['{"', '["a",', 'a="', "a=b ", '  "a', '\\"', " ", '"MESSAGE":[1,']
)
def test_long_lines_of_nearly_records(piece):
    line = piece * (200_000 // len(piece)) + '"\n'
    assert rewritten(line + REPORT) == line + rewritten(REPORT)
