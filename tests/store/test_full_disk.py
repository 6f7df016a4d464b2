"""A small tmpfs that is really full. In a namespace of its own, mounting it needs no root."""

import json
import subprocess
from pathlib import Path

import pytest

from tests.support import product, tools
from tests.support.product import index, serving, symserver
from tests.uploads.support import bearer

NO_ROOM = "No space left on device"


class Disk:
    def __init__(self, mount, holder):
        self.data = mount / "data"  # for the commands
        self.seen_from_here = Path(f"/proc/{holder}/root{mount}")
        self._filler = self.seen_from_here / "filler"

    def fill(self, leaving=0):
        with self._filler.open("ab", buffering=0) as file:
            with pytest.raises(OSError, match=NO_ROOM):
                while True:
                    file.write(bytes(1 << 16))
            file.truncate(file.tell() - leaving)

    def empty(self):
        self._filler.unlink()


@pytest.fixture
def disk(tmp_path, monkeypatch):
    mount = tmp_path / "disk"
    mount.mkdir()
    script = 'mount -t tmpfs -o size=12m tmpfs "$0" && echo mounted && exec cat'
    command, pipe = ["unshare", "-Urm", "sh", "-c", script, mount], subprocess.PIPE
    with subprocess.Popen(command, stdin=pipe, stdout=pipe) as holder:
        assert holder.stdout.readline() == b"mounted\n"
        enter = ["nsenter", f"--target={holder.pid}", "--user", "--mount", "--preserve-credentials"]
        monkeypatch.setattr(product, "COMMAND", enter + product.COMMAND)
        yield Disk(mount, holder.pid)


def test_a_server_starts_and_answers_and_the_rest_waits_for_room(disk, sample, tree):
    scanned, uploaded, small = (sample.variant(n, size) for n, size in enumerate([2**21] * 2 + [0]))
    index(disk.data, sample.full.parent)
    token = symserver("token", "create", "ci", "--scope=upload", "--data", disk.data).stdout.strip()
    tools.write_files(tree, dict([scanned, small]))
    disk.fill()
    with serving(disk.data, "--workers=1") as server:

        def download(build_id):
            return server.get(f"/buildid/{build_id}/debuginfo").body

        def upload():
            return server.request("PUT", "/upload/prog", uploaded[1], bearer(token))

        disk.fill()
        assert download(sample.build_id) == sample.full.read_bytes()
        [result] = server.symbolize(sample.build_id, [tools.address_of(sample.full, "leaf")])[
            "results"
        ]
        assert [frame["function"] for frame in result["frames"]] == ["twice", "leaf"]
        assert not list(disk.seen_from_here.glob("data/cache/*/*"))
        refusal = upload()
        assert refusal.status >= 500 and NO_ROOM in refusal.json()["error"]["message"]
        assert NO_ROOM in symserver("index", "--data", disk.data, tree, status=1).stderr

        # The file that does not fit comes first, and must not keep the room from the other.
        disk.fill(leaving=1 << 20)
        summary = index(disk.data, tree, status=1)
        assert [NO_ROOM in failure["error"] for failure in summary["failed"]] == [True]
        assert summary["build_ids"] == [small[0]]

        disk.empty()
        assert upload().status == 200
        assert index(disk.data, tree)["build_ids"] == [scanned[0]]
        for build_id, content in (scanned, uploaded, small):
            assert download(build_id) == content
    assert not list(disk.seen_from_here.glob("data/tmp/*"))


def test_gc_makes_room_again_and_again(disk, sample, tree):
    builds = dict(sample.variant(number, padding=100_000) for number in range(50))
    index(disk.data, tools.write_files(tree, builds), env={"SYMSERVER_INDEX_SOURCES": "false"})
    for limit in (3_000_000, 1):
        disk.fill()
        done = symserver("gc", "--data", disk.data, "--json", f"--max-store-size={limit}B")
        blobs = list(disk.seen_from_here.glob("data/blobs/*/*"))
        assert (
            json.loads(done.stdout)["stored_size"] == sum(b.stat().st_size for b in blobs) <= limit
        )
