"""index, status and verify."""

import contextlib
import json
import os
import pty
import subprocess

import pytest

from symserver.cli.main import main
from tests.store.support import blob_path, flip_byte
from tests.support import tools
from tests.support.product import COMMAND, index, symserver


def test_cron_hears_of_a_bad_file_once_and_status_keeps_it(sample, tree, tmp_path):
    data, content = tmp_path / "data", sample.full.read_bytes()
    tools.write_files(tree, {"good": content, "cut\x1b\udcff": content[:999]})
    first = symserver("index", "--data", data, tree, status=1)
    assert first.stderr.startswith(rf"symserver: {tree}/cut\x1b\xff: the ELF file is cut short")
    assert "added 1 ELF file of 1 build" in first.stdout
    tools.write_files(tree, {"build.log": "changes all the time", "index.html": "as does this"})
    second = symserver("index", "--data", data, tree)
    assert (second.stdout, second.stderr) == ("", "")

    status = json.loads(symserver("status", "--data", data, "--json").stdout)
    assert (status["builds"], status["builds_with_dwarf"], status["size"]) == (1, 1, len(content))
    assert status["stored_size"] == blob_path(data, content).stat().st_size
    assert rf"{tree}/cut\x1b\xff: the ELF" in symserver(f"--data={data}", "status").stdout


def test_closed_streams_are_like_dev_null(sample, tmp_path):
    tools.run(
        "sh", "-c", '"$@" <&- >&- 2>&-', "sh", *COMMAND, "index", "--data", tmp_path, sample.full
    )
    assert blob_path(tmp_path, sample.full.read_bytes()).exists()


def test_a_terminal_gets_a_bar_and_a_summary(sample, tmp_path):
    ours, theirs = pty.openpty()
    command = [*COMMAND, "index", "--data", tmp_path, sample.full]
    env = os.environ | {"TERM": "xterm"}
    shown = b""
    with subprocess.Popen(command, stdout=theirs, stderr=theirs, env=env) as process:
        os.close(theirs)
        with open(ours, "rb", buffering=0) as terminal, contextlib.suppress(OSError):
            while chunk := terminal.read(4096):
                shown += chunk
    assert process.returncode == 0
    assert b"Reading" in shown and b"100%" in shown and b"added 1 ELF file" in shown


def test_verify_finds_damage_and_indexing_again_heals_it(sample, tree, tmp_path):
    data = tmp_path / "data"
    builds = dict(map(sample.variant, range(4)))
    index(data, tools.write_files(tree, builds))
    changed, gone, swapped, sound = (blob_path(data, content) for content in builds.values())
    flip_byte(changed, 100)
    gone.unlink()
    swapped.write_bytes(sound.read_bytes())
    report = json.loads(symserver("verify", "--data", data, "--json", status=1).stdout)
    assert {damage["build_id"]: damage["origins"] for damage in report["damaged"]} == {
        build_id: [str(tree / build_id)] for build_id in list(builds)[:3]
    }
    assert index(data, tree)["files_read"] == 3
    assert "all sound" in symserver("verify", "--data", data).stdout


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        ("index", 2, "index needs a PATH"),
        ("index . --workers many", 2, "--workers must be a whole number"),
        ("index . --config absent.toml", 2, "absent.toml: No such file"),
        ("index absent --data new", 1, "absent: No such file"),
        ("index . --data file", 1, "file as a store: Not a directory"),
        ("index . --data loop", 1, "loop as a store: "),
        ("symbolize --build-id ab 1", 1, "give --server URL or --data DIR"),
        ("status --data absent", 1, "there is no store at"),
        ("verify --data absent", 1, "there is no store at"),
    ],
)
def test_mistakes(tmp_path, monkeypatch, capsys, arguments, status, message):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path))
    (tmp_path / "file").touch()
    (tmp_path / "loop").symlink_to("loop")
    assert main(arguments.split()) == status
    assert message in capsys.readouterr().err
    assert not (tmp_path / "absent").exists()
