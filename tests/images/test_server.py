import argparse

import msgspec
import pytest

from symserver.cli.config import load_settings
from symserver.process.candidates import is_release
from symserver.wire.inventory.named_builds import NamedBuilds
from tests.images.support import copy, entry_of, layers_of
from tests.support import product, tools
from tests.uploads.support import guarded_server, upload


@pytest.fixture(scope="module")
def server(tmp_path_factory, registry):
    image = f"docker://{registry.host}/shop/app:v1"
    with guarded_server(tmp_path_factory.mktemp("data"), image) as server:
        product.wait_until(lambda: server.get("/search?q=app").json()["builds"])
        with registry.recording() as server.requests_of_upload:
            server.uploaded = upload(server, f"docker://{registry.host}/shop/app:v2")
        yield server


def test_an_upload_neither_reads_nor_sends_the_layers_that_the_server_has(server, registry, shop):
    assert server.uploaded["files_sent"] == 1
    asked = " ".join(server.requests_of_upload)
    assert [layer in asked for layer in layers_of(shop.layout, "v2")] == [False, False, True, True]
    archive = shop.root / "again.tar"
    copy(f"oci:{shop.layout}:v2", f"oci-archive:{archive}:rc1")
    again = upload(server, archive)
    assert (again["files_sent"], again["files_held"]) == (0, 1)
    [file] = server.get(f"/buildid/{shop.ids['new']}").json()["files"]
    digest = entry_of(shop.layout, "v2")["digest"]
    assert [(origin["image"], origin["image_digest"]) for origin in file["origins"]] == [
        (f"{registry.host}/shop/app:v2", digest),
        ("again:rc1", digest),
    ]


@pytest.mark.parametrize(
    ("query", "programs"),
    [("shop/app:v1", "base old tool"), ("app:v2", "base new"), ("v2", "base new"), ("v3", "")],
)
def test_search(server, shop, query, programs):
    found = server.get(f"/search?q={query}").json()["builds"]
    assert {build["build_id"] for build in found} == {shop.ids[x] for x in programs.split()}
    assert all(build["image"].endswith(query) for build in found)


def test_a_tag_chooses_among_builds(server, shop):
    def chosen(path, wanted):
        builds = msgspec.json.decode(server.get(f"/builds?file={path}").body, type=NamedBuilds)
        return [build.build_id for build in builds.builds if is_release(build, wanted)]

    assert chosen("/bin/app", "v1") == [shop.ids["old"]]
    assert chosen("/bin/app", "shop/app:v2") == [shop.ids["new"]]
    assert chosen("/lib/base", "v1") == chosen("/lib/base", "app:v2") == [shop.ids["base"]]
    assert chosen("/opt/tool", "v2") == []


def test_each_build_gets_the_sources_of_its_own_image(server, tmp_path):
    """All the images are app:latest. The last has a new source, and no program built from it."""
    ids, texts = [], [f"int f(void) {{ return {number}; }}\n" for number in range(3)]
    tools.shell("umoci init --layout app; umoci new --image app:latest", tmp_path)
    for text in texts:
        tools.write_files(tmp_path / "src", {"f.c": text})
        build = "gcc -g -shared -nostdlib -Wl,--build-id -fdebug-prefix-map=$PWD=/src f.c -o f"
        tools.shell(build, tmp_path / "src")
        ids.append(tools.build_id(tmp_path / "src/f"))
        tools.shell("umoci insert --rootless --image app:latest src /src", tmp_path)
        if text == texts[-1]:
            (tmp_path / "src/f.c").write_text("edited\n")
            tools.shell("umoci insert --rootless --image app:latest src/f.c /src/f.c", tmp_path)
        upload(server, tmp_path / "app")
    answers = [server.get(f"/buildid/{each}/source/src/f.c") for each in ids]
    assert [answer.body.decode() for answer in answers[:2]] == texts[:2]
    assert answers[2].status == 404


def test_images_among_the_configured_paths(tmp_path, monkeypatch):
    image = "docker://127.0.0.1:5000/app:v1"
    (tmp_path / "c.toml").write_text(f'paths = ["{image}", "debs"]')
    settings = load_settings(argparse.Namespace(config=str(tmp_path / "c.toml")))
    assert settings.paths == (image, f"{tmp_path}/debs")
    monkeypatch.setenv("SYMSERVER_PATHS", f":a:{image}:{image}:/srv")
    assert load_settings(argparse.Namespace(config=None)).paths == ("a", image, image, "/srv")
