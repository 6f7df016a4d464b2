"""`symserver debuginfod` in the place of elfutils' command."""

import re
import signal
import subprocess

import pytest

from symserver.cli.compat.elfutils_flags import in_long_form
from symserver.cli.compat.posix_regex import compile_posix
from tests.elfutils.support import swapped_in
from tests.store.support import indexer, workers  # noqa: F401
from tests.support import archives, product, tools
from tests.support.elfutils import metrics, wait_for_scan


def test_a_unit_files_command(tmp_path, copies):
    tree = tools.write_files(
        tmp_path / "tree", {"a": copies.named("a"), "p.7z": b"7z\xbc\xaf'\x1c"}
    )
    archives.make_tar(tree / "p.pkg", {"/p": copies.named("pkg")}, "zst")
    tools.write_files(tmp_path, {"index.sqlite": "theirs", "home.html": "<p>hello"})
    flags = ["-d", tmp_path / "index.sqlite", "-vvFt0", "-g", "60", "-C4", "--fdcache-mbs=9"]
    flags += [f"-Z.pkg=touch {tmp_path}/ran", "-Z.7z", "-H", tmp_path / "home.html"]
    with swapped_in(tmp_path / "home", *flags, tree) as server:
        assert copies.served(server, ["a", "pkg", "b"]) == {"a", "pkg"}
        home = server.get("/")
        assert (home.body, home.headers["Content-Type"]) == (b"<p>hello", "text/html")
        tools.write_files(tree, {"b": copies.named("b")})
        server.process.send_signal(signal.SIGUSR2)
        server.process.send_signal(signal.SIGUSR1)
        wait_for_scan(server, 2)
        assert copies.served(server, ["b"]) == {"b"}
        assert metrics(server)['thread_work_total{role="groom"}'] == "2"
        product.wait_until(lambda: f"-Z .7z: cannot read {tree}/p.7z" in server.log())
        server.get("/healthz", {"User-Agent": 'a" \xe9\x85'})
    [notice] = re.findall("no effect here: (.*)", server.log())
    assert notice == "--verbose, --groom-time, --connection-pool, --fdcache-mbs"
    assert "-Z runs no command: .pkg" in server.log() and "-Z .pkg" not in server.log()
    assert re.search(r'GET "/healthz" 200 3 \S+ms "a\\" [ -~]+" ""\n', server.log())
    assert not (tmp_path / "ran").exists()
    assert (tmp_path / "index.sqlite").read_text() == "theirs"

    flags = ["--passive", "-d", tmp_path / "index.sqlite", "-h", "http://127.0.0.1/a b"]
    with swapped_in(tmp_path / "passive", *flags, scans=False) as passive:
        assert copies.served(passive, ["a"]) == {"a"}
        home = passive.get("/")
        assert (home.status, home.headers["Location"]) == (302, "http://127.0.0.1/a%20b")


def test_upstreams_from_the_environment_and_a_store_in_memory(tmp_path, copies):
    tree = tools.write_files(tmp_path / "tree", {"a": copies.named("a")})
    with product.serving(tmp_path / "data", tree, "--workers=1") as upstream:
        wait_for_scan(upstream)
        env = {"DEBUGINFOD_URLS": f"ima:ignore 127.0.0.1:{upstream.port}/"}
        with swapped_in(tmp_path / "home", "-d:memory:", tree, env=env, scans=False) as server:
            assert copies.served(server, ["a", "b"]) == {"a"}
            found = server.get(f"/metadata?key=file&value={tree}/a").json()
            assert [result["buildid"] for result in found["results"]] == [copies.id_of("a")] * 2
    assert "without -F, -R, -U or -Z nothing is scanned" in server.log()
    assert [path.name for path in (tmp_path / "home").iterdir()] == ["log"]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["-p0"], "from 1 to 65535"),
        (["-I", "[[:digits:]]"], "-I must be a regular expression"),
        (["--passive", "."], "takes no PATH"),
        (["--scan"], "could be --scan-file-dir or"),
        (["-Fq"], "no flag -q"),
        (["-t"], "needs a value"),
        (["-d:memory:", "-H", "absent.html"], "cannot read the home page"),
    ],
)
def test_wrong_usage(tmp_path, flags, message):
    command = ("debuginfod", "--listen-address=127.0.0.1", *flags)
    done = product.symserver(*command, env={"HOME": tmp_path}, status=1 if "-H" in flags else 2)
    assert message in done.stderr


def test_every_flag_in_elfutils_help_is_known():
    listed = re.findall(r"(?m)^ +(?:(-\S), )?(--[a-z-]+)(=?)", tools.run("debuginfod", "--help"))
    assert len(listed) > 25
    for letter, name, takes_value in listed:
        expected = [f"{name}=x"] if takes_value else [name, "x"]
        assert in_long_form([name, "x"]) == in_long_form([letter or name, "x"]) == expected


def test_patterns_match_what_grep_matches():
    lines = ["a1", "a\\", "a]", "a-", "ad", "a.b", "x a", "xa", "a$", "a[", "a&"]
    patterns = [
        r"a[[:digit:]]",
        r"a[\d]",
        r"a[]-]",
        r"a[^]1[:alpha:]]$",
        r"\<a$",
        r"a\.",
        "a[$[&&]",
    ]
    for pattern in patterns:
        text = "\n".join(lines)
        done = subprocess.run(["grep", "-E", pattern], input=text, capture_output=True, text=True)
        assert list(filter(compile_posix(pattern).search, lines)) == done.stdout.splitlines() != []


@pytest.mark.parametrize(
    ("narrowing", "seen"),
    [
        ({"max_depth": 0}, 1),
        ({"max_depth": 1}, 2),
        ({"skip_paths": re.compile("/two$")}, 2),
        ({"loose_files": False, "package_suffixes": (".rpm",)}, 0),
    ],
)
def test_a_narrowed_scan_forgets_no_visit(indexer, tmp_path, narrowing, seen):  # noqa: F811
    tree = tools.write_files(tmp_path / "tree", {"one": "1", "a/two": "2", "a/b/c/three": "3"})
    assert indexer.scan(tree).files_read == 3
    assert indexer.scan(tree, **narrowing).files_seen == seen
    assert indexer.scan(tree).files_unchanged == 3
