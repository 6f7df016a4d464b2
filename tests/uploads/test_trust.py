"""An upload cannot displace what was scanned, nor lead the server to a file on its own disk."""

import io
import tarfile

import pytest

from tests.support import product, tools
from tests.uploads.support import guarded_server, put, unique_program


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    return tmp_path_factory.mktemp("home")


@pytest.fixture(scope="module")
def scanned(home):
    return unique_program(home / "scanned")


@pytest.fixture(scope="module")
def server(tmp_path_factory, home, scanned):
    """All of `home` is a source root, so only an upload's trust keeps the server out of it."""
    data = tmp_path_factory.mktemp("data")
    with guarded_server(data, scanned.parent, source_roots=home) as server:
        product.wait_until(lambda: "added 1 ELF file" in server.log())
        yield server


def test_an_upload_does_not_displace_scanned_dwarf(server, scanned, tmp_path):
    build_id, leaf = tools.build_id(scanned), tools.address_of(scanned, "leaf")
    relabelled = scanned.read_bytes().replace(b"twice\0", b"wrong\0")
    assert relabelled != scanned.read_bytes()
    assert put(server, "same-code", relabelled).json()["conflicts"] == []
    tools.write_files(tmp_path, tools.SOURCES)
    tools.shell(f"gcc -g3 -Wl,--build-id=0x{build_id} a.c m.c -o other", tmp_path)
    assert put(server, "other", (tmp_path / "other").read_bytes()).json()["conflicts"] == [build_id]
    for role in ("debuginfo", "executable"):
        assert server.get(f"/buildid/{build_id}/{role}").body == scanned.read_bytes()
    [result] = server.symbolize(build_id, [leaf])["results"]
    assert [frame["function"] for frame in result["frames"]] == ["twice", "leaf"]


def test_the_sources_that_an_upload_names_are_not_read(server, scanned, home):
    program = unique_program(home / "named")
    assert put(server, "prog", program.read_bytes()).status == 200
    for built, status in ((scanned, 200), (program, 404)):
        route = f"/buildid/{tools.build_id(built)}/source{built.parent}/a.c"
        assert server.get(route).status == status


def test_the_companions_that_an_upload_names_are_not_read(server, home):
    split = unique_program(home / "split", "gcc -O2 -g -gsplit-dwarf")
    shared = unique_program(home / "shared")
    tools.shell(f"cp prog twin; dwz -m {shared.parent}/common prog twin", shared.parent)
    for program, kind in ((split, "dwo"), (shared, "dwz")):
        [build_id] = put(server, "prog", program.read_bytes()).json()["build_ids"]
        server.symbolize(build_id, [tools.address_of(program, "leaf")])
        companions = server.get(f"/buildid/{build_id}").json()["companions"]
        assert {(companion["kind"], companion["held"]) for companion in companions} == {
            (kind, False)
        }


@pytest.mark.parametrize("kind", [tarfile.SYMTYPE, tarfile.LNKTYPE])
def test_links_in_an_archive_are_not_followed(server, home, kind):
    program, local = (unique_program(home / f"{name}{kind.decode()}") for name in ("sent", "kept"))
    source = program.parent / "a.c"
    body = io.BytesIO()
    with tarfile.open(fileobj=body, mode="w") as tar:
        tar.add(program, "prog")
        for name, target in (("other", local), (str(source)[1:], source)):
            link = tarfile.TarInfo(name)
            link.type, link.linkname = kind, str(target)
            tar.addfile(link)
    build_id = tools.build_id(program)
    assert put(server, "p.sources.tar", body.getvalue()).json()["build_ids"] == [build_id]
    assert server.get(f"/buildid/{build_id}/source{source}").status == 404
    assert server.get(f"/buildid/{tools.build_id(local)}").status == 404
