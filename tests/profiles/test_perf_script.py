import pytest

from tests.profiles.support import SPINNING, folded, record, spinning
from tests.support.tools import build_id, run, symbols


@pytest.fixture(scope="module")
def text(host):
    return run("perf", "script", "-i", host.recording, "--header")


def test_text_gives_the_stacks_of_its_recording(host, text):
    stacks, _ = folded(host.store, "-", input=text)
    assert " spin" not in text
    assert spinning(stacks).keys() == SPINNING
    assert stacks.total() == host.stacks.total()
    assert spinning(stacks) == spinning(host.stacks)


def test_pasted_text_is_read_alike(host, text):
    pasted = "".join(f"  {line.strip()} \r\n" for line in text.splitlines() if line)
    clean, _ = folded(host.store, "-", input=text)
    assert folded(host.store, "-", input=pasted.encode("utf-16"))[0] == clean


def test_run_time_addresses_need_their_mappings(host):
    script = ["perf", "script", "-G", "-i", record(host.directory, "ids.data", "--buildid-mmap")]
    stacks, summary = folded(host.store, "-", input=run(*script, "--show-mmap-events"))
    assert spinning(stacks).keys() == {"first;burn;spin", "second;burn;spin"}
    assert "took build" not in summary
    stacks, summary = folded(host.store, "-", input=run(*script))
    assert spinning(stacks).keys() == {"second;burn;spin"}  # which is not position-independent
    assert "use perf script --show-mmap-events" in summary


def test_names_in_the_text_are_kept_and_joined(host):
    text = """Worker 1  77/78 [001] 5.25: 10 cycles:u:
        10 twice+0x1 (inlined)
        10 run(int (*)(char)).cold+0x1 (/gone/my app (deleted))
        20 main+0x9 (/gone/my app (deleted))

    Worker 1  77/78 [001] 5.26: 10 cycles:u:
        30 twice+0x1 (inlined)
        30 run(int (*)(char)).constprop.0+0x1 (/gone/my app (deleted))
        20 main+0x9 (/gone/my app (deleted))
    """
    assert folded(host.store, "-", input=text)[0] == {"Worker 1;main;run(int (*)(char));twice": 2}


def test_names_and_paths_in_an_ascii_locale(host):
    text = "é 1 1.0: cycles:\n 10 [unknown] (/gone/bibliothèque)\n 20 café (/gone/app)\n"
    ascii_only = {"LC_ALL": "C", "PYTHONUTF8": 0, "PYTHONCOERCECLOCALE": 0}
    assert folded(host.store, "-", input=text, env=ascii_only)[0] == {"é;café;[bibliothèque]": 1}


def test_a_name_from_a_jit_is_not_cut_like_a_versioned_symbol(host):
    text = "node 1 1.0: cycles:\n 10 JS:f lib/@scope/a.js+0x1 (/tmp/perf-99999999.map)\n"
    assert folded(host.store, "-", input=text)[0] == {"node;JS:f lib/@scope/a.js": 1}


def test_a_build_that_contradicts_the_text_is_not_believed(host):
    program = host.directory / "full/first"
    text = f"app 1 1.0: cycles:\n {symbols(program)['main'][0] + 1:x} other+0x40 (/gone/app)\n"
    stacks, summary = folded(host.store, "-", f"--module=app={build_id(program)}", input=text)
    assert stacks == {"app;other": 1}
    assert "not the one that ran" in summary


@pytest.mark.parametrize(
    ("content", "message"),
    [("", "it is empty"), ("a;b 3\n", "not perf.data"), (" 10 f (/a)\n", "line 1 is a frame")],
)
def test_other_text_is_refused(host, content, message):
    assert message in folded(host.store, "-", input=content, status=1)[1]
