import io
import re

import pytest

from indexer.base.errors import MalformedError
from symserver.process.identification import BuildFinder
from symserver.process.judging import Identification
from symserver.profiles.convert import Options, convert
from symserver.profiles.resolve import ProfileResolver
from symserver.wire.provider import SymbolProvider
from tests.profiles.support import SPINNING, Recording, folded, record, sample_count, spinning
from tests.support.product import index, symserver
from tests.support.tools import build_id, run, shell, symbols, write_files


def test_frame_pointers_across_fork_and_exec(host):
    assert "burn.constprop.0" in symbols(host.directory / "full/first")
    assert spinning(host.stacks).keys() == SPINNING
    assert host.stacks.total() == sample_count(host.recording)
    assert re.search(r"^resolved \d+/\d+ user addresses$", host.summary, re.MULTILINE)


def test_jit_code_is_named_by_the_last_entry_of_the_map_beside_the_recording(host):
    assert any(stack.endswith(";JS:*hot loop:1 <a&b>") for stack in host.stacks)
    assert not any("stale" in stack for stack in host.stacks)
    assert f"took {host.directory}/perf-" in host.summary


@pytest.mark.parametrize(
    ("name", "options"), [("z.data", ["-z", "--buildid-mmap", "-m", "8"]), ("z.pipe", ["-z"])]
)
def test_compressed_and_piped(host, name, options):
    recording = record(host.directory, name, "-g", *options)
    stacks, summary = folded(host.store, "-", input=recording.read_bytes())
    assert spinning(stacks).keys() == SPINNING
    assert stacks.total() == sample_count(recording)
    assert ("from the file at that path" in summary) == name.endswith(".pipe")


def test_dwarf_stacks_without_frame_pointers(host, tmp_path):
    shell(f"gcc -O2 -g {host.directory}/p.c -o first; cp first second", tmp_path)
    libc = run("gcc", "-print-file-name=libc.so.6").strip()
    index(tmp_path / "store", tmp_path / "first", libc)
    shell("strip first second", tmp_path)
    stacks, _ = folded(tmp_path / "store", record(tmp_path, "a.data", "--call-graph", "dwarf,4096"))
    assert spinning(stacks).keys() == SPINNING
    assert {stack.split(";")[1] for stack in stacks if stack.endswith(";spin")} == {"_start"}
    _, summary = folded(tmp_path / "store", record(tmp_path, "b.data", "--call-graph", "dwarf,8"))
    assert re.search(r"\d+/\d+ stacks end early: stack_truncated", summary)


def test_events_are_not_added_up(host):
    recording = record(host.directory, "two.data", "-e", "cpu-clock:u,task-clock/freq=499/u")
    events = run("perf", "script", "-i", recording, "-F", "event")
    first, summary = folded(host.store, recording)
    assert first.total() == events.count("cpu-clock")
    assert "--event chooses one of the others: task-clock" in summary
    second, _ = folded(host.store, recording, "--event", "task-clock")
    assert second.total() == events.count("task-clock")
    assert "no samples of cycles" in folded(host.store, recording, "--event=cycles", status=2)[1]


def test_records_count_in_the_order_of_their_times(host, tmp_path):
    first, second = host.directory / "full/first", host.directory / "full/second"
    base = 0x400000
    in_first, in_second = base + symbols(first)["in_child"][0], symbols(second)["after_exec"][0]
    recording = Recording()
    recording.sample(60, 2, in_second)
    recording.exec(40, 2, "new")
    recording.sample(45, 2, in_first)
    recording.mmap(50, 2, base, 0x3000, 0, "/second", build_id(second))
    recording.sample(35, 2, in_first)
    recording.fork(30, 2, 1)
    recording.sample(70, 1, in_first)
    recording.mmap(25, 1, base, 0x1000, 0, "/over-its-start", "00" * 19 + "01")
    recording.mmap(20, 1, base, 0x3000, 0, "/first", build_id(first))
    recording.exec(10, 1, "old")
    stacks, _ = folded(host.store, "-", input=recording.data)
    assert stacks == {"old;in_child": 2, "new;[unknown]": 1, "new;after_exec": 1}


def test_kernel_frames(tmp_path):
    source = """_text: nop
        .type {0},@function; {0}: call {0}; .size {0},5
        .type next,@function; next: ret; .size next,1\n"""
    write_files(tmp_path, {"k.s": source.format("schedule"), "m.s": source.format("xfs_read")})
    shell(
        """as k.s -o k.o; ld --build-id -e 0 -Ttext=0xffffffff81000000 k.o -o vmlinux
        as m.s -o m.o; ld -r --build-id m.o -o xfs.ko""",
        tmp_path,
    )
    store, text, module = tmp_path / "store", 0xFFFFFFFF9A000000, 0xFFFFFFFFC0100000
    index(store, tmp_path / "vmlinux", tmp_path / "xfs.ko")
    recording = Recording()
    recording.mmap(
        0, -1, text, 4096, text, "[kernel.kallsyms]_text", build_id(tmp_path / "vmlinux")
    )
    recording.mmap(0, -1, module, 4096, 0, "/lib/xfs.ko", build_id(tmp_path / "xfs.ko"))
    # Both return addresses are the first byte of the next function.
    recording.sample(1, 0, module + 4096, module + 6, text + 6, mode=Recording.KERNEL)
    stacks, summary = folded(store, "-", "--show-modules", input=recording.data)
    assert stacks == {"swapper;schedule [kernel];xfs_read [xfs.ko];[unknown]": 1}
    assert "resolved 0/0 user, 2/3 kernel addresses" in summary

    kallsyms = tmp_path / "kallsyms"
    kallsyms.write_text(f"{text:x} T _text\n{module + 4096:x} t other [nfs]\n")
    stacks, _ = folded(store, "-", "--kallsyms", kallsyms, input=recording.data)
    assert stacks == {"swapper;schedule;xfs_read;other": 1}
    kallsyms.write_text(f"{text + (2 << 20):x} T _text\n")
    _, error = folded(store, "-", "--kallsyms", kallsyms, input=recording.data, status=2)
    assert "another boot" in error


def test_a_recording_cut_before_any_sample_leaves_the_output_as_it_was(host, tmp_path):
    write_files(tmp_path, {"cut": host.recording.read_bytes()[:400], "out.svg": "before"})
    done = symserver(
        "profile", "--data", host.store, "cut", "-o", "out.svg", cwd=tmp_path, status=1
    )
    assert "cut: the recording is cut short" in done.stderr
    assert {path.name for path in tmp_path.iterdir()} == {"cut", "out.svg"}
    assert (tmp_path / "out.svg").read_text() == "before"


class NoSymbols(SymbolProvider):
    def answer(self, request):
        raise MalformedError("read to its end")

    def close(self):
        pass


def test_damage_anywhere_is_an_error_of_ours(host):
    whole, symbolizer = host.recording.read_bytes(), NoSymbols()
    errors = set()
    for place in range(0, 1600, 7):
        damaged = whole[:place] + bytes([whole[place] ^ 0xFF]) + whole[place + 1 :]
        resolver = ProfileResolver(symbolizer, BuildFinder(symbolizer, {}, may_open_files=False))
        try:
            convert(io.BytesIO(damaged), resolver, Options("folded"))
        except MalformedError as error:
            errors.add(str(error))
    assert any("is damaged" in error for error in errors)


def test_the_evidence_says_which_addresses_follow_a_call(host):
    evidence = {}

    class RecordingFinder(BuildFinder):
        def identify(self, module, observed):
            evidence[module.label] = observed
            return Identification(note="not sought")

    resolver = ProfileResolver(NoSymbols(), RecordingFinder(NoSymbols(), {}, may_open_files=False))
    convert(io.BytesIO(host.recording.read_bytes()), resolver, Options("folded"))
    code = (host.directory / "first").read_bytes()
    returns = {seen.offset for seen in evidence["first"] if seen.is_return}
    assert 2 <= len(returns) < len(evidence["first"])
    # x86-64's direct call, and its call through a register, as `in_jit` makes.
    assert all(code[at - 5] == 0xE8 or code[at - 2] == 0xFF for at in returns)
