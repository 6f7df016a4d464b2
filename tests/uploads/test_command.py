"""`symserver upload`."""

import contextlib
import http.server
import threading

from tests.support import archives, product, tools
from tests.uploads.support import bearer, put, unique_program, upload


def test_a_tree_is_sent_once(server, sample, tmp_path):
    ids, (loose, packed, module, excluded) = zip(*map(sample.variant, range(300, 304)), strict=True)
    kernel_id = "ab" * 20
    split = unique_program(tmp_path / "split", "gcc -O2 -g -gsplit-dwarf")
    tools.shell("gcc -c a.c -o without-id.o", split.parent)
    files = {
        "odd\n\udcff %?#": loose,
        "copy": loose,
        "m.ko.xz": archives.compress(module, "xz"),
        "skip/me": excluded,
        f"{kernel_id}/kallsyms": "ffffffff81000000 T start\nffffffff81000010 T next\n",
    }
    tools.write_files(tmp_path, files)
    archives.make_deb(tmp_path / "p.deb", {"/usr/bin/p": packed})
    archives.make_tar(tmp_path / "private.tar", {"notes": b"no symbols"})

    first = upload(server, tmp_path, "--exclude", "/skip$")
    assert first["build_ids"] == sorted([*ids[:3], kernel_id, tools.build_id(split)])
    assert (first["files_sent"], first["files_held"], first["failed"]) == (7, 1, [])
    assert server.get(f"/buildid/{ids[2]}/debuginfo").body == module
    companions = server.get(f"/buildid/{tools.build_id(split)}").json()["companions"]
    assert [companion["held"] for companion in companions] == [True, True]
    second = upload(server, tmp_path)
    assert (second["build_ids"], second["files_sent"], second["files_held"]) == ([ids[3]], 1, 8)


def test_bad_inputs_do_not_stop_the_others(server, sample, tmp_path):
    build_id, content = sample.variant(310)
    large = sample.variant(311, padding=5_000_000)[1]
    files = {"good": content, "cut": content[:900], "large": large, "text": "x"}
    tools.write_files(tmp_path, files)
    summary = upload(server, *files, "absent", cwd=tmp_path, status=1)
    errors = {failure["path"].split("/")[-1]: failure["error"] for failure in summary["failed"]}
    assert summary["build_ids"] == [build_id]
    assert errors.keys() == {"cut", "large", "text", "absent"}
    assert "max_upload_size" in errors["large"] and "build-id" in errors["text"]


def test_an_archive_of_sources_is_sent_only_if_named(server, tmp_path):
    sources = archives.make_tar(tmp_path / "sources.tgz", {"app/z.c": b"int z;"}, "gz")
    manual = archives.make_deb(tmp_path / "doc.deb", {"/usr/share/doc/manual": b"text"})
    assert upload(server, tmp_path)["files_sent"] == 0
    summary = upload(server, sources, manual)
    assert (summary["files_sent"], summary["sources_sent"]) == (1, 1)


def test_it_needs_a_server_and_a_token(server, sample):
    assert "--server" in product.symserver("upload", sample.full, status=2).stderr
    done = product.symserver("upload", "--server", server.url, sample.full, status=1)
    assert "token with the scope upload" in done.stderr


@contextlib.contextmanager
def flaky_proxy(server, faults):
    """Meets the first uploads with these statuses, or for None by hanging up."""

    class Handler(http.server.BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"

        def relay(self):
            body = self.rfile.read(int(self.headers["Content-Length"]))
            if self.command == "PUT" and faults:
                if status := faults.pop(0):
                    self.send_error(status)
                self.close_connection = True
                return
            answer = server.request(self.command, self.path, body, dict(self.headers))
            self.send_response(answer.status)
            self.send_header("Content-Length", str(len(answer.body)))
            self.end_headers()
            self.wfile.write(answer.body)

        do_PUT = do_POST = relay

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as proxy:
        threading.Thread(target=proxy.serve_forever, args=[0.02]).start()
        try:
            yield f"http://127.0.0.1:{proxy.server_port}"
        finally:
            proxy.shutdown()


def test_passing_failures_are_retried(server, sample, tmp_path):
    build_id, content = sample.variant(320, padding=2_000_000)
    faults = [None, 502]
    with flaky_proxy(server, faults) as url:
        upload(server, tools.write_files(tmp_path, {"prog": content}), url=url)
    assert not faults
    assert server.get(f"/buildid/{build_id}/debuginfo").body == content


def test_sources_come_only_from_the_given_directories(server, tmp_path):
    tree, outside = tmp_path / "tree", tmp_path / "outside"
    tools.write_files(outside, {"h.h": ""})
    tree.mkdir()
    (tree / "h.h").symlink_to(outside / "h.h")
    program = unique_program(tree)
    (tree / "unnamed.c").write_text("int unnamed;\n")

    def served(name):
        answer = server.get(f"/buildid/{tools.build_id(program)}/source{tree}/{name}")
        return answer.body.decode() if answer.status == 200 else None

    upload(server, tree)
    assert served("a.c") is None
    assert upload(server, tree, "--sources")["sources_sent"] == 2
    assert list(map(served, ["a.c", "h.h", "unnamed.c"])) == [tools.SOURCES["a.c"], None, None]
    assert upload(server, tree, "--sources")["files_sent"] == 0
    upload(server, tree, "--sources", env={"SYMSERVER_SOURCE_ROOTS": outside})
    assert served("h.h") == tools.SOURCES["h.h"]


def test_sources_of_a_build_with_only_a_go_id_are_sent_once(server, tmp_path):
    go_id = "/".join(letter * 20 for letter in "abcd")
    note = f'.section .note.go.buildid,"a",@note; .long 4, 83, 4; .asciz "Go\\0", "{go_id}"'
    tools.write_files(tmp_path, {"id.s": f"{note}\n", "main.c": "int main(void) { return 0; }\n"})
    tools.shell("gcc -g -Wl,--build-id=none,-z,noexecstack main.c id.s -o prog", tmp_path)
    assert upload(server, tmp_path, "--sources")["build_ids"] == [go_id]
    assert upload(server, tmp_path, "--sources")["files_sent"] == 0


def test_sources_whose_directory_is_named_in_a_dwz_file(server, tmp_path):
    program = unique_program(tmp_path, "gcc -O2 -gdwarf-4")
    tools.shell("cp prog twin; dwz -m common prog twin; rm twin", tmp_path)
    upload(server, tmp_path, "--sources")
    answer = server.get(f"/buildid/{tools.build_id(program)}/source{tmp_path}/a.c")
    assert answer.body.decode() == tools.SOURCES["a.c"]


def test_equal_kallsyms_under_two_ids_are_two_builds(server, tmp_path):
    ids = ["c1" * 20, "c2" * 20, "c3" * 20]
    text = "ffffffff81000000 T _stext\nffffffff81000010 T start\nffffffff81000020 T _etext"
    tools.write_files(tmp_path, {f"{key}.kallsyms": text for key in ids})
    assert upload(server, tmp_path / f"{ids[0]}.kallsyms")["build_ids"] == ids[:1]
    assert upload(server, tmp_path)["build_ids"] == ids[1:]
    admin = bearer(server.tokens["admin"])
    assert server.request("DELETE", f"/buildid/{ids[0]}", headers=admin).status == 204
    anchored = {"kind": "runtime", "anchor": {"symbol": "_stext", "address": 0x1000}}
    gone, *kept = (server.symbolize(key, [0x1011], **anchored) for key in ids)
    assert gone["status"] == "missing"
    assert [module["results"][0]["symbol"]["name"] for module in kept] == ["start"] * 2


def test_a_container_that_cannot_be_opened_is_named_and_logged(server, tmp_path):
    tools.shell("echo x > x; ar rc libx.a x", tmp_path)
    [failure] = upload(server, tmp_path / "libx.a", status=1)["failed"]
    assert "ar x FILE" in failure["error"]
    assert upload(server, tmp_path)["containers_unopened"] == 1
    answer = put(server, "libx.a", (tmp_path / "libx.a").read_bytes())
    assert (answer.status, "ar x FILE" in answer.json()["error"]["message"]) == (422, True)
    assert "refused an upload: libx.a" in server.log()
