"""A container that the user names must be opened, or be reported."""

import lzma
import struct

from tests.support import archives, product, tools


def nix_archive(content):
    words = [b"nix-archive-1", b"(", b"type", b"regular", b"contents", content, b")"]
    return b"".join(struct.pack("<Q", len(word)) + word + bytes(-len(word) % 8) for word in words)


def test_each_kind_is_named_on_every_run_and_counted_in_a_tree(sample, tree, tmp_path):
    program = sample.full.read_bytes()
    squashfs = b"hsqs" + bytes(24) + struct.pack("<HH", 4, 0) + bytes(64)
    files = {
        "a.nar.xz": lzma.compress(nix_archive(program)),
        "a.snap": squashfs,
        "a.AppImage": program[:8] + b"AI\x02" + program[11:] + squashfs,
        "notes": "some words\n",
        "empty": "",
        "a.c": "int a;",
    }
    tools.write_files(tree, files)
    tools.shell(
        "gcc -c a.c; ar rc liba.a a.o; bsdtar --format 7zip -cf a.7z a.o;"
        " bsdtar --format iso9660 -cf a.iso a.o; bsdtar --format newc -czf initrd a.o; rm a.c",
        tree,
    )
    containers = {
        "a.nar.xz": "Nix",
        "a.snap": "squashfs",
        "a.AppImage": "AppImage",
        "a.7z": "7z",
        "liba.a": "ar archive",
        "a.iso": "ISO",
        "initrd": "cpio",
    }
    archives.make_deb(tree / "doc.deb", {"/usr/share/doc/manual": b"text"})
    tools.write_files(tree, {"prog.xz": lzma.compress(sample.variant(1)[1])})

    walked = product.index(tmp_path / "data", tree)
    assert (walked["failed"], walked["containers_unopened"]) == ([], len(containers))
    for _ in range(2):
        failed = product.index(tmp_path / "data", *tree.iterdir(), status=1)["failed"]
        errors = {failure["path"].rpartition("/")[2]: failure["error"] for failure in failed}
        assert errors.keys() == containers.keys()
        assert [name for name, words in containers.items() if words not in errors[name]] == []


def test_a_named_package_that_gave_nothing_fails_again(tree, tmp_path):
    tools.write_files(tree, {"a.deb": "<html>not found</html>"})
    for _ in range(2):
        done = product.symserver("index", "--data", tmp_path / "data", tree / "a.deb", status=1)
        assert "a.deb: file is not an archive" in done.stderr


def test_the_server_logs_a_named_file(tree, tmp_path):
    tools.write_files(tree, {"a.nar": nix_archive(b"")})
    with product.serving(tmp_path / "data", "--workers=1", tree / "a.nar") as server:
        product.wait_until(lambda: "a.nar: it seems to be a Nix archive" in server.log())
