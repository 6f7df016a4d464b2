import argparse
import os
import re
from pathlib import Path

import pytest
from msgspec.structs import asdict

from indexer.base.settings import SettingGroup
from symserver.cli.config import load_settings
from symserver.cli.console import UsageError
from symserver.cli.main import main
from symserver.settings import DECLARATIONS, Settings

EXAMPLE = (Path(__file__).parents[2] / "config.example.toml").read_text()


@pytest.fixture
def load(tmp_path):
    def load(text, encoding="utf-8", **flags):
        (tmp_path / "my.toml").write_bytes(text.encode(encoding))
        return load_settings(argparse.Namespace(config=str(tmp_path / "my.toml"), **flags))

    return load


def test_the_example_explains_every_setting():
    explained = re.findall(r"(?m)((?:^# .+\n)+)#(\w+) = ", EXAMPLE)
    groups = (each for each in asdict(Settings()).values() if isinstance(each, SettingGroup))
    fields = [name for group in (Settings(), *groups) for name in asdict(group)]
    assert sorted(name for _, name in explained) == sorted(DECLARATIONS)
    assert DECLARATIONS.keys() <= set(fields)
    assert len(fields) == len(set(fields))  # `changed` finds a field by its name alone
    for comment, name in explained:
        assert " ".join(comment.replace("#", "").split()).startswith(DECLARATIONS[name].help)


def test_a_flag_shows_the_declared_help_and_default(capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "200")
    with pytest.raises(SystemExit):
        main(["serve", "--help"])
    shown = " ".join(capsys.readouterr().out.split())
    assert "--listen HOST:PORT where the server listens (default: 127.0.0.1:8002)" in shown
    assert "--follow-symlinks follow symbolic links inside a tree --" in shown


def test_printed_settings_hold_no_secret(load):
    settings = load(
        'token = "hush"\ncatalog = "postgresql://me:hush@db/x"\nupstreams = ["http://me:hush@up"]'
    )
    assert "hush" in settings.backends.catalog
    assert "hush" not in repr(settings)


def test_the_example_shows_the_real_defaults(load, monkeypatch):
    monkeypatch.delenv("XDG_DATA_HOME")
    shown = load(re.sub(r"(?m)(?<!no default\.\n)^#(?=\w+ = )", "", EXAMPLE))
    assert shown.data == Settings().data_directory
    assert shown.changed(data=None) == Settings() == load(EXAMPLE)


def test_a_flag_beats_a_variable_which_beats_the_file(load, monkeypatch):
    assert load("workers = 1").budgets.workers == 1
    monkeypatch.setenv("SYMSERVER_WORKERS", "2")
    assert load("workers = 1").budgets.workers == 2
    assert load("workers = 1", workers="3").budgets.workers == 3
    assert load('server = "http://127.0.0.1:1"', data="here").server is None


def test_paths_count_from_the_file_and_variables_list_them(load, tmp_path, monkeypatch):
    settings = load('data = "store"\npaths = ["a", "/b", "~/c"]')
    assert settings.data == f"{tmp_path}/store"
    assert settings.paths == (f"{tmp_path}/a", "/b", os.path.expanduser("~/c"))
    monkeypatch.setenv("SYMSERVER_CONFIG", str(tmp_path / "my.toml"))
    monkeypatch.setenv("SYMSERVER_PATHS", "/d:/e:")
    settings = load_settings(argparse.Namespace(config=None))
    assert (settings.data, settings.paths) == (f"{tmp_path}/store", ("/d", "/e"))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "latin-1"])
def test_units_in_a_file_as_windows_saves_it(load, encoding):
    lines = ["# café", 'cache_size =\xa0"1.5 GB"', 'memory_size = "2MiB"', 'rescan_interval = "2h"']
    settings = load("\r\n".join(lines), encoding)
    assert (settings.budgets.cache_size, settings.budgets.memory_size) == (1_500_000_000, 2 << 20)
    assert settings.rescan_interval == 7200


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("cache_sise = 1", "unknown setting cache_sise; did you mean cache_size?"),
        ("[limits]\nworkers = 1", "there is no table [limits]"),
        ("[server]\nlisten = ':1'", "there is no table [server]"),
        ("workers = -1", "workers must be a whole number from 0 to 1024, not -1"),
        ("workers = true", "workers must be a whole number"),
        ("cache_size = '1,5GB'", "cache_size must be a size"),
        ("max_worker_memory = 8", 'max_worker_memory must be at least "64MiB"'),
        ("decode_timeout = 0", "decode_timeout must be more than 0"),
        ("prepare = 'maybe'", "prepare must be true or false"),
        ("listen = 8002", "listen must be HOST:PORT"),
        ("exclude = ['*.o']", "exclude must be regular expressions"),
        ("paths = 3", "paths must be a list"),
        ("\ndata = /srv", "line 2"),
    ],
)
def test_a_mistake_is_named_with_its_file(load, text, message):
    with pytest.raises(UsageError, match=rf"my\.toml.*{re.escape(message)}"):
        load(text)


def test_only_near_misses_among_variables_are_warned_of(load, monkeypatch, capsys):
    monkeypatch.setenv("SYMSERVER_WORKER", "2")
    monkeypatch.setenv("SYMSERVER_SERVICE_HOST", "set by Kubernetes")
    load("")
    assert capsys.readouterr().err == (
        "symserver: SYMSERVER_WORKER is not a setting; did you mean SYMSERVER_WORKERS?\n"
    )
