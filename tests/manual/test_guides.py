"""Follows each guide from top to bottom. guide_output.py says how far its output may vary."""

import pytest

from tests.manual.guide_output import Comparison
from tests.manual.guide_runner import ROOT, readers_shell, steps_of

ONE_ID, OTHER_ID, THIRD_ID = (digit * 40 for digit in "abc")


def follow(markdown):
    steps, comparison = list(steps_of(markdown)), Comparison()
    assert steps, "the guide has no commands"
    with readers_shell() as shell:
        for step in steps:
            status, printed = shell.run(step.command)
            report = f"line {step.line}:\n$ {step.command}{printed}"
            assert status == 0, f"exit status {status} at {report}"
            assert comparison.matches(step.shown, printed), f"other output at {report}"
        assert shell.run("jobs -pr\n") == (0, ""), "the guide leaves a process running"


@pytest.mark.parametrize("guide", sorted(ROOT.glob("docs/guides/*.md")), ids=lambda path: path.stem)
def test_a_reader_sees_what_the_guide_shows(guide):
    follow(guide.read_text())


@pytest.mark.parametrize(
    ("block", "error"),
    [
        ("$ cat <<END\n$ one\nEND\ntwo\n", "other output at line 2"),
        ("$ word=one\n$ echo \\\n$word >&2\n", "other output at line 3"),
        ("$ false\n", "exit status 1"),
        ("$ exit\n", "the shell ended"),
        ("$ sleep 60 &\n", "leaves a process running"),
    ],
)
def test_a_wrong_guide_fails(block, error):
    with pytest.raises(AssertionError, match=error):
        follow(f"```console\n{block}```\n")


@pytest.mark.parametrize(
    ("shown", "varied", "wrong"),
    [
        ("0x12f4 total at a.c:41", "0x1300 total at a.c:41", "0x12f4 total at a.c:42"),
        ("0x12f4 total at a.c:41", "0x1300 total at a.c:41", "0x12f4 total at b.c:41"),
        ("0x12f4 total at a.c:41", "0x1300 total at a.c:41", "0x12f4 main at a.c:41"),
        ("Thread 7 at 0x8", "Thread 4711 at 0x8", "Thread 7 at 0x0"),
        ("2 builds, 1.5 KiB", "2 builds, 20.1 KiB", "3 builds, 1.5 KiB"),
        ("resolved 8/8 user", "resolved 13/13 user", "resolved 7/8 user"),
        ("  - 9.5 +9.5 9  find", "  - 10.0 +10.0 12  find", "  - 9.5 -9.5 9  find"),
        ("  - 9.5 +9.5 9  find", "  - 10.0 +10.0 12  find", "  1.0 9.5 +9.5 9  find"),
        ("one\n...\ntwo", "one\nmore\nand more\ntwo", "one\ntwo\nmore"),
        (f"{ONE_ID} {ONE_ID}", f"{OTHER_ID} {OTHER_ID}", f"{OTHER_ID} {THIRD_ID}"),
        (f"{ONE_ID} {OTHER_ID}", f"{OTHER_ID} {THIRD_ID}", f"{THIRD_ID} {THIRD_ID}"),
    ],
)
def test_only_what_varies_may_differ(shown, varied, wrong):
    assert Comparison().matches(f"{shown}\n", f"{varied}\n")
    assert not Comparison().matches(f"{shown}\n", f"{wrong}\n")
