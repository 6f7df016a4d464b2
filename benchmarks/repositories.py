"""What apt and rpm repositories cost: reading a large index, a first lookup, and a miss."""

import contextlib
import gzip
import hashlib
import json
import lzma
import random
import statistics
import time
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from benchmarks.bench import Bench
from benchmarks.client import REAL_CLIENT, debuginfo_path, request
from benchmarks.errors import require
from benchmarks.processes import Cost, PeakMemory
from benchmarks.product import Server, only_module, symbolize_body
from benchmarks.report import Row, Table, duration, ratio, size, verdict
from benchmarks.speed.load import Load
from tests.support import repositories_apt as apt
from tests.support.file_server import FileServer
from tests.support.signing import signing_key

_PACKAGES, _IDS_PER_PACKAGE = 40_000, 5
_MOST_SECONDS, _MOST_MEMORY = 10, 300e6
_MOST_EXTRA_SECONDS = 1
# Two runs of the same server differ by about this much.
_MOST_MISS_RATIO = 1.15

_APT_STANZA = """\
Package: {name}-dbgsym
Source: {name}
Version: 1.2.3-4
Auto-Built-Package: debug-symbols
Installed-Size: 4321
Maintainer: The maintainers of {name} <{name}@example.org>
Architecture: {architecture}
Depends: {name} (= 1.2.3-4)
Description: debug symbols for {name}
Build-Ids: {ids}
Section: debug
Priority: optional
Filename: pool/main/p/{name}/{name}-dbgsym_1.2.3-4_{architecture}.deb
Size: 1234567
SHA256: {digest}

"""
_RPM_PACKAGE = """\
<package type="rpm"><name>{name}-debuginfo</name><arch>x86_64</arch>
<version epoch="0" ver="1.2.3" rel="4"/><checksum type="sha256" pkgid="YES">{digest}</checksum>
<summary>Debug information for {name}</summary><description>For debuggers.</description>
<packager>Someone</packager><url>https://example.org</url><time file="1" build="1"/>
<size package="1234567" installed="4321000" archive="4322000"/>
<location href="Packages/{name}-debuginfo-1.2.3-4.x86_64.rpm"/>
<format><rpm:license>MIT</rpm:license><rpm:group>Development/Debug</rpm:group>
<rpm:sourcerpm>{name}-1.2.3-4.src.rpm</rpm:sourcerpm><rpm:header-range start="1" end="2"/>
<rpm:provides>{provides}<rpm:entry name="{name}-debuginfo" flags="EQ" ver="1.2.3" rel="4"/>
</rpm:provides></format></package>
"""
_RPM_PROVIDE = '<rpm:entry name="debuginfo(build-id)" flags="EQ" epoch="0" ver="{}"/>\n'
_RPM_PRIMARY = """\
<?xml version="1.0" encoding="UTF-8"?>
<metadata xmlns="http://linux.duke.edu/metadata/common"
 xmlns:rpm="http://linux.duke.edu/metadata/rpm" packages="{count}">{packages}</metadata>
"""
_RPM_REPOMD = """\
<?xml version="1.0" encoding="UTF-8"?>
<repomd xmlns="http://linux.duke.edu/metadata/repo"><revision>{now}</revision>
<data type="primary"><checksum type="sha256">{digest}</checksum>
<location href="repodata/primary.xml.gz"/><timestamp>{now}</timestamp><size>{size}</size>
<open-size>{open_size}</open-size></data></repomd>
"""


class _Listed(NamedTuple):
    name: str
    digest: str
    build_ids: list[str]


def repositories(bench: Bench) -> Iterator[Table]:
    packages = _invent_packages(bench.chance("index"), 1000 if bench.quick else _PACKAGES)
    root, key = bench.new_directory(), signing_key()
    _write_apt_index(root / "apt", packages)
    _write_rpm_index(root / "rpm", packages)
    with FileServer(root) as files:
        declared = {
            "apt": apt.sources_line(f"{files.url}/apt", key),
            "rpm": f"rpm [gpgkey={key.armoured}] {files.url}/rpm",
        }
        rows = [_first_index(bench, kind, line, packages) for kind, line in declared.items()]
        rows += [_first_lookup(bench, files), _misses(bench, declared["apt"], packages)]
    note = (
        "The repositories are signed, and on loopback. An index is timed from the server's start"
        " until it names the package of the last build-id. Memory is the peak for the server and"
        " its workers together. The lookup has 20 addresses."
    )
    yield Table("Repositories", rows, note)


def _first_index(bench: Bench, kind: str, line: str, packages: list[_Listed]) -> Row:
    costs = []
    for _ in range(bench.runs):
        started = time.perf_counter()
        with (
            bench.new_store().serving(repositories=line) as server,
            PeakMemory(server.pid) as peak,
        ):
            _require_offer(server, packages[-1].build_ids[-1])
            seconds = time.perf_counter() - started
        costs.append(Cost(seconds, peak.bytes))
    seconds = statistics.median(cost.seconds for cost in costs)
    memory = max(cost.memory for cost in costs)
    count = len(packages)
    return {
        "Work": f"{kind} index of {count:,} packages and {count * _IDS_PER_PACKAGE:,} ids",
        "Time": duration(seconds),
        "Memory": size(memory),
        "Must": f"{_MOST_SECONDS} s and {size(_MOST_MEMORY)}",
        "Verdict": verdict(seconds <= _MOST_SECONDS and memory <= _MOST_MEMORY),
    }


def _first_lookup(bench: Bench, files: FileServer) -> Row:
    libc, package = bench.binary("libc"), bench.packages.file("libc6-dbg")
    root = apt.publish(files.root / "libc", [package], signing_key())
    [published] = root.glob("pool/**/*.deb")
    line = apt.sources_line(f"{files.url}/libc", signing_key())
    addresses = libc.addresses(20, bench.chance("first lookup"))
    lookups, downloads = [], []
    for _ in range(bench.runs):
        with bench.new_store().serving(repositories=line) as server:
            _require_offer(server, libc.build_id)
            reply = request(server.port, "/symbolize", symbolize_body(libc.build_id, addresses))
            only_module(reply.body, len(addresses))
            lookups.append(reply.seconds)
        download = request(files.port, f"/{published.relative_to(files.root)}")
        require(len(download.body) == package.stat().st_size, "the package was not downloaded")
        downloads.append(download.seconds)
    lookup, bare = statistics.median(lookups), statistics.median(downloads)
    return {
        "Work": "First lookup in libc",
        "Time": duration(lookup),
        "Compared with": f"the bare download, {duration(bare)}",
        "Must": f"at most {_MOST_EXTRA_SECONDS} s more",
        "Verdict": verdict(lookup <= bare + _MOST_EXTRA_SECONDS),
    }


def _misses(bench: Bench, line: str, packages: list[_Listed]) -> Row:
    chance = bench.chance("misses")
    paths = [debuginfo_path(chance.randbytes(20).hex()) for _ in range(100_000)]
    load = Load(bench.new_directory(), paths, 32, REAL_CLIENT, expects_misses=True)
    with contextlib.ExitStack() as stack:
        following = stack.enter_context(bench.new_store().serving(repositories=line))
        plain = stack.enter_context(bench.new_store().serving())
        _require_offer(following, packages[0].build_ids[0])
        times: dict[Server, list[float]] = {following: [], plain: []}
        for _ in range(max(bench.runs, 3)):
            for server, each in times.items():
                outcome = load.run(server.port, 1)
                each.append(outcome.seconds / outcome.requests)
    ours, before = map(statistics.median, times.values())
    return {
        "Work": "A miss beside the apt index, 32 connections",
        "Time": duration(ours),
        "Compared with": f"no repository, {duration(before)}: ratio {ratio(ours, before)}",
        "Must": f"a ratio of at most {_MOST_MISS_RATIO}",
        "Verdict": verdict(ours <= before * _MOST_MISS_RATIO),
    }


def _require_offer(server: Server, build_id: str) -> None:
    """The question waits for the first index."""
    question = json.dumps({"builds": [{"build_id": build_id}], "dry_run": True})
    [build] = json.loads(request(server.port, "/fetch", question.encode()).body)["builds"]
    require(build["debuginfo"]["state"] == "offered", f"{build_id} is not offered: {build}")


def _invent_packages(chance: random.Random, count: int) -> list[_Listed]:
    return [
        _Listed(
            f"package{number}",
            chance.randbytes(32).hex(),
            [chance.randbytes(20).hex() for _ in range(_IDS_PER_PACKAGE)],
        )
        for number in range(count)
    ]


def _write_apt_index(root: Path, packages: list[_Listed]) -> None:
    text = "".join(
        _APT_STANZA.format(
            name=name, digest=digest, ids=" ".join(ids), architecture=apt.ARCHITECTURE
        )
        for name, digest, ids in packages
    ).encode()
    suite = apt.suite_directory(root)
    lists = suite / apt.COMPONENT / f"binary-{apt.ARCHITECTURE}"
    lists.mkdir(parents=True)
    (lists / "Packages").write_bytes(text)
    (lists / "Packages.xz").write_bytes(lzma.compress(text, preset=0))
    fields = {"Suite": apt.SUITE, "Architectures": apt.ARCHITECTURE, "Components": apt.COMPONENT}
    apt.write_release(suite, signing_key(), fields)


def _write_rpm_index(root: Path, packages: list[_Listed]) -> None:
    listed = "".join(
        _RPM_PACKAGE.format(
            name=name, digest=digest, provides="".join(map(_RPM_PROVIDE.format, ids))
        )
        for name, digest, ids in packages
    )
    text = _RPM_PRIMARY.format(count=len(packages), packages=listed).encode()
    primary, directory = gzip.compress(text, 1), root / "repodata"
    directory.mkdir(parents=True)
    (directory / "primary.xml.gz").write_bytes(primary)
    repomd = _RPM_REPOMD.format(
        now=int(time.time()),
        digest=hashlib.sha256(primary).hexdigest(),
        size=len(primary),
        open_size=len(text),
    )
    (directory / "repomd.xml").write_text(repomd)
    signing_key().detach(directory / "repomd.xml", directory / "repomd.xml.asc")
