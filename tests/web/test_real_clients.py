"""The debuggers that people use resolve a stripped program through the server."""

import shutil
from pathlib import Path

import pytest

from tests.support import tools


@pytest.fixture
def client(server, sample, tmp_path):
    """Runs a tool beside a lone stripped `program`, with a fresh cache."""
    shutil.copy(sample.stripped, tmp_path / "program")
    env = server.client_env(tmp_path / "cache")
    return lambda *command: tools.run(*command, cwd=tmp_path, env=env)


@pytest.fixture(scope="module")
def leaf(sample):
    return hex(tools.address_of(sample.full, "leaf"))


def test_debuginfod_find(client, sample, large, tmp_path):
    def find(*arguments):
        return Path(client("debuginfod-find", *arguments).strip()).read_bytes()

    tools.run("objcopy", "-Obinary", "-j.text", sample.full, tmp_path / "text")
    assert find("section", sample.build_id, ".text") == (tmp_path / "text").read_bytes()
    assert find("debuginfo", "./program") == sample.debug.read_bytes()
    assert find("executable", sample.build_id) == sample.stripped.read_bytes()
    assert find("debuginfo", large[0]) == large[1]


def test_eu_addr2line(client, leaf):
    output = client("eu-addr2line", "-f", "-i", "-e", "program", leaf)
    assert "twice" in output and "h.h:1" in output and "a.c:2" in output


def test_llvm_symbolizer(client, leaf):
    output = client("llvm-symbolizer-19", "--obj=program", leaf)
    assert "twice" in output and "h.h:1" in output and "a.c:2" in output


def test_gdb(client):
    gdb = ("gdb", "-nx", "-batch", "-iex", "set debuginfod enabled on")
    assert "type = int (int, char **)" in client(*gdb, "-ex", "whatis main", "program")


def test_lldb(client):
    output = client("lldb-19", "--no-lldbinit", "-b", "-o", "image lookup -n main", "program")
    assert "program`main at m.c:2" in output
