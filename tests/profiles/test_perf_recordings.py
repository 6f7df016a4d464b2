"""The less usual forms of perf.data, and recordings that are not whole."""

import io
import os
import random
import re
import struct
from collections import Counter

import pytest

from indexer.base.errors import MalformedError
from indexer.elf.kallsyms import Kallsyms
from symserver import open_store
from symserver.process.identification import BuildFinder
from symserver.profiles.formats import ProfileSource, read_profile
from symserver.profiles.model import ChoiceError, Profile
from symserver.profiles.perf.event_names import EventChoice
from symserver.profiles.resolve import ProfileResolver
from tests.profiles.support import SPINNING, Recording, folded, record, sample_count, spinning
from tests.support.product import index
from tests.support.tools import build_id, run, shell, symbols, write_files

LEAVES = """
    .macro function name; .type \\name,%function; \\name: .cfi_startproc; .endm
    .macro end name; .cfi_endproc; .size \\name,.-\\name; .endm
    function leaf; nop; ret; end leaf
    function middle
    stp x29, x30, [sp, -16]!; .cfi_def_cfa_offset 16; .cfi_offset 29, -16; .cfi_offset 30, -8
    mov x29, sp; bl leaf; nop; end middle
    function outer; bl middle; nop; end outer
    function signs; paciasp; .cfi_negate_ra_state; nop; end signs
    .type bare,%function; bare: nop; .size bare,4
"""
MODULE = r"""
    .macro function name, size; .type \name,@function; \name: .skip \size; .size \name,\size; .endm
    .section .init.text,"ax"; function setup, 64
    .section FIRST,"ax"; function early, 5
    .section .late,"ax"; .balign 16; function reads, 16; function writes, 16
    .section .text.unlikely,"ax"; function fails, 8
"""
TEXT, MODULE_START = 0xFFFFFFFF9A000000, 0xFFFFFFFFC0100000


@pytest.fixture(scope="module")
def builds(tmp_path_factory):
    files = {
        "leaves.s": LEAVES,
        "packed.s": MODULE.replace("FIRST", ".noinstr.text"),
        "plt.s": MODULE.replace("FIRST", ".plt"),
        "k.s": "_text: nop; .type schedule,@function; schedule: ret; .size schedule,1\n",
    }
    directory = write_files(tmp_path_factory.mktemp("builds"), files)
    shell(
        """mkdir in
        clang-19 --target=aarch64-linux-gnu -c leaves.s
        ld.lld-19 -shared --build-id=sha1 -z separate-code leaves.o -o in/leaves.so
        as k.s -o k.o; ld --build-id -e 0 -Ttext=0xffffffff81000000 k.o -o in/vmlinux
        for m in packed plt; do
          as $m.s -o $m.o; ld -r --build-id $m.o -o $m.ko
          objcopy -R .text $m.ko; objcopy --rename-section .late=.text $m.ko in/$m.ko
        done""",
        directory,
    )
    index(directory / "store", directory / "in")
    with open_store(directory / "store") as symbolizer:
        yield directory / "in", symbolizer


@pytest.fixture(scope="module")
def read(builds):
    """Reads a recording in this process, and gives it with the resolver that can name it."""

    def read(content, event=None, kallsyms=None):
        finder = BuildFinder(builds[1], {}, may_open_files=False)
        resolver = ProfileResolver(builds[1], finder, kallsyms)
        return read_profile(ProfileSource(io.BytesIO(content), event, resolver, 1 << 30))[
            0
        ], resolver

    return read


@pytest.fixture(scope="module")
def piped(host):
    """Recorded on one processor. perf writes each processor's records in turn, so with several, a
    stream that is read only in part may have a sample and yet lack its mapping."""
    allowed = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {min(allowed)})
    try:
        return record(host.directory, "whole.pipe", "-g").read_bytes()
    finally:
        os.sched_setaffinity(0, allowed)


def named(profile, resolver):
    lines = resolver.resolve(profile, keeps_stated_names=False).lines
    names = [each[0].function if each else "?" for each in lines]
    return [" ".join(names[site] for site in stack.sites) for stack in profile.stacks]


def counted(profile):
    addresses = [site.address for site in profile.sites]
    return Counter(
        {(s.command, *(addresses[n] for n in s.sites)): v[0] for s, v in profile.stacks.items()}
    )


def boundaries(content, at=16):
    while at < len(content):
        yield at
        at += struct.unpack_from("<H", content, at + 6)[0]


@pytest.mark.parametrize(
    ("names", "wanted", "chosen"),
    [
        ("cpu_atom/cycles:Pu/ cpu_core/cycles:Pu/ cpu_lowpower/cycles/Pu", None, "012"),
        ("armv8_cortex_a53/cycles/ armv9_cortex_x2/cycles/ arm_cmn_0/cycles/", "cycles", "01"),
        ("cpu_atom/cycles/u cpu_core/cycles/u", "cpu_core/cycles/", "1"),
        ("cpu_atom/cycles/u cpu_core/cycles/u", "cpu_atom", "0"),
        ("cpu_atom/branches/ cpu_atom/cycles/ cpu_core/branches/ cpu_core/cycles/", "cycles", "13"),
        ("cpu_atom/cycles/u cpu_core/cycles/k cpu_core/instructions/u cycles:u", None, "0"),
        ("cpu_atom/event=0x3c/ cpu_core/event=0x3c/", None, "0"),
    ],
)
def test_only_one_event_on_several_types_of_core_is_merged(names, wanted, chosen):
    choice = EventChoice(wanted)
    assert "".join(str(n) for n, name in enumerate(names.split()) if choice.accepts(name)) == chosen


def test_an_event_that_is_not_there_is_refused():
    choice = EventChoice("cpu_atom/cycles/")
    assert not choice.accepts("cpu_core/cycles/")
    with pytest.raises(ChoiceError, match="only of cpu_core/cycles/"):
        choice.describe(Profile())


def test_a_hybrid_recording_is_counted_whole(host, read):
    events = "cpu-clock/name=cpu_atom_cycles_/u,task-clock/freq=499,name=cpu_core_cycles_/u"
    recording = record(host.directory, "hybrid.data", "-e", events)
    content = recording.read_bytes().replace(b"_cycles_", b"/cycles/")
    profile, _ = read(content)
    assert counted(profile).total() == sample_count(recording)
    assert profile.measures[1].name == "cycles"
    on_core = run("perf", "script", "-i", recording, "-F", "event").count("cpu_core")
    assert counted(read(content, "cpu_core/cycles/")[0]).total() == on_core


@pytest.mark.parametrize("events", ["{cpu-clock,task-clock,page-faults}:Su", "cpu-clock:Su"])
def test_leader_sampling_weighs_each_member_as_perf_does(host, read, events):
    recording = record(host.directory, "group.data", "-g", "--no-inherit", "-e", events)
    script = run("perf", "script", "-i", recording, "-G", "-F", "event,period")
    expected = {}
    for period, name in re.findall(r"(\d+) +([\w-]+)", script):
        expected.setdefault(name, []).append(int(period))
    assert len(expected) == events.count(",") + 1
    for name, periods in expected.items():
        profile, _ = read(recording.read_bytes(), name)
        totals = [sum(column) for column in zip(*profile.stacks.values(), strict=True)]
        assert totals == [len(periods), sum(periods)]


def test_a_leafs_caller_comes_from_the_link_register_only_while_that_holds_it(builds, read):
    library, base = builds[0] / "leaves.so", 0x7000_0000_0000
    at = {name: base + place[0] for name, place in symbols(library).items()}
    in_middle, in_outer = at["middle"] + 12, at["outer"] + 4
    recording = Recording(has_link_register=True)
    recording.mmap(0, 1, base, 1 << 20, 0, "/leaves.so", build_id(library))
    # lld leaves a gap between the segments' addresses, and none between their offsets.
    segment = re.search(r"LOAD +(\w+) (\w+).* R E", run("readelf", "-lW", library))
    offset, address = int(segment[1], 16), int(segment[2], 16)
    recording.mmap(1, 1, base + address, 4096, offset, "/leaves.so", build_id(library))
    cases = [
        ([at["leaf"], in_outer], in_middle, "leaf middle outer"),
        ([at["leaf"] + 4, in_middle, in_outer], in_middle, "leaf middle outer"),
        ([at["middle"] + 12, in_outer], in_middle, "middle outer"),
        ([at["middle"]], in_outer, "middle outer"),
        ([at["signs"] + 4, in_outer], in_middle | 0x2A << 48, "signs middle outer"),
        ([at["leaf"]], 0x1234, "leaf"),
        ([at["bare"], in_outer], in_middle, "bare outer"),
    ]
    for chain, link_register, _ in cases:
        recording.sample(2, 1, *chain, link_register=link_register)
    assert named(*read(recording.data)) == [stack for _, _, stack in cases]


def test_a_leafs_caller_is_said_to_be_missing_without_the_executable(read):
    recording = Recording(has_link_register=True)
    recording.mmap(1, 1, 0x1000, 0x1000, 0, "/absent", "ab" * 20)
    recording.sample(2, 1, 0x1100, 0x1200, link_register=0x1300)
    profile, _ = read(recording.data)
    assert counted(profile) == {(":1", 0x100, 0x1FF): 1}
    assert "1/1 stacks may lack the caller" in profile.notes[0]


def module_recording(module, *offsets):
    recording = Recording()
    recording.mmap(0, -1, MODULE_START, 4096, 0, f"/lib/{module.name}", build_id(module))
    for offset in offsets:
        recording.sample(1, 0, MODULE_START + offset, mode=Recording.KERNEL)
    return recording.data


def test_a_kernel_modules_sections_are_placed_as_the_kernel_packs_them(builds, read):
    content = module_recording(builds[0] / "packed.ko", 4, 8, 16, 32, 48)
    assert named(*read(content)) == ["early", "?", "reads", "writes", "fails"]


@pytest.mark.parametrize(("others", "name"), [([], "early"), (["ff" * 20], "?")])
def test_a_kernel_module_is_named_only_if_its_path_had_one_build(builds, read, others, name):
    recording = Recording()
    for each in (build_id(builds[0] / "packed.ko"), *others):
        recording.list_kernel_build("/lib/packed.ko", each)
    recording.mmap(0, -1, MODULE_START, 4096, 0, "/lib/packed.ko", "00" * 20)
    recording.sample(1, 0, MODULE_START + 4, mode=Recording.KERNEL)
    assert named(*read(recording.data)) == [name]


def test_code_after_a_table_that_the_kernel_sizes_is_placed_only_by_kallsyms(builds, read):
    content = module_recording(builds[0] / "plt.ko", 16, 0x110)
    assert named(*read(content)) == ["?", "?"]
    # kallsyms lacks `writes`, so that name can come only from the module's file.
    kallsyms = Kallsyms([f"{MODULE_START + 0x100:x} t reads [plt]"])
    assert named(*read(content, kallsyms=kallsyms)) == ["?", "writes"]


def test_the_kernel_may_be_listed_under_the_path_of_a_vmlinux(builds, read):
    recording = Recording()
    recording.list_kernel_build("/lib/modules/xfs.ko.xz", "00" * 19 + "01")
    recording.list_kernel_build("/boot/kernel-6.1", build_id(builds[0] / "vmlinux"))
    recording.mmap(0, -1, TEXT, 4096, TEXT, "[kernel.kallsyms]_text", "00" * 20)
    recording.sample(1, 0, TEXT + 1, mode=Recording.KERNEL)
    assert named(*read(recording.data)) == ["schedule"]


def test_text_between_piped_records_costs_no_sample(piped, read):
    whole = counted(read(piped)[0])
    places = list(boundaries(piped))
    for at, text in [
        (16, b"\n"),
        (places[-9], "é\t\n".encode()),
        (len(piped), b"[ perf: done ]\n"),
    ]:
        profile, _ = read(piped[:at] + text + piped[at:])
        assert counted(profile) == whole
        assert f"skipped {len(text)} bytes of text" in profile.notes[0]


def test_text_inside_a_record_invents_no_stack(piped, read):
    whole, chance = counted(read(piped)[0]), random.Random(1)
    # perf splits a record between two writes only at a word's boundary.
    for at in chance.sample(range(list(boundaries(piped))[-60], len(piped) - 200, 8), 40):
        profile, _ = read(piped[:at] + b"warning: slow\n" * chance.randint(1, 9) + piped[at:])
        assert Counter() < counted(profile) <= whole
        assert profile.notes


def test_a_cut_or_unfinished_file_keeps_its_whole_samples(host, read):
    content = host.recording.read_bytes()
    whole = counted(read(content)[0])
    start, size = struct.unpack_from("<QQ", content, 40)
    last = max(at for at in boundaries(content[: start + size], start) if content[at] == 9)
    unfinished = content[:48] + bytes(8) + content[56:]
    for damaged, lost, note in [
        (content[: last + 20], 1, "cut short"),
        (content[:last], 1, "cut short"),
        (content[: start + size + 8], 0, "cut short"),
        (unfinished[: start + size], 0, "not finished"),
    ]:
        profile, _ = read(damaged)
        assert counted(profile) <= whole and counted(profile).total() == whole.total() - lost
        assert note in profile.notes[0]


def test_the_newer_form_of_compressed_records(host, read):
    """From Linux 6.16 they state the size of their content, and are padded to whole words."""
    content = record(host.directory, "old.pipe", "-g", "-z").read_bytes()
    places, newer = list(boundaries(content)), content[:16]
    for at, end in zip(places, [*places[1:], len(content)], strict=True):
        packed, padding = content[at + 8 : end], bytes(-(end - at) % 8)
        head = struct.pack("<IHHQ", 83, 0, 16 + len(packed + padding), len(packed))
        newer += head + packed + padding if content[at] == 81 else content[at:end]
    assert newer != content and counted(read(newer)[0]) == counted(read(content)[0])


@pytest.mark.parametrize(("options", "suffix"), [([], ""), (["-z"], "data")])
def test_a_directory_of_perfs_threads(host, read, options, suffix):
    directory = record(host.directory, f"threads{suffix}", "-g", "--threads", *options)
    stacks, _ = folded(host.store, directory / suffix)
    assert spinning(stacks).keys() == SPINNING
    assert stacks.total() == sample_count(directory)
    with pytest.raises(MalformedError, match="give that directory to the command"):
        read((directory / "data").read_bytes())


def test_dwarf_stacks_follow_frame_pointers_out_of_jit_code(host):
    source = (host.directory / "p.c").read_text()
    # push rbp; mov rbp, rsp; and later pop rbp
    framed = source.replace("{0xb9", "{0x55, 0x48, 0x89, 0xe5, 0xb9").replace("0xc3", "0x5d, 0xc3")
    alone = framed.replace("%lx a ", "%lx f ").replace("!fork()", "0")
    directory = write_files(host.directory / "framed", {"p.c": alone})
    shell("gcc -O2 -fno-omit-frame-pointer p.c -o first", directory)
    index(directory / "store", directory / "first")
    stacks, _ = folded(
        directory / "store", record(directory, "a.data", "--call-graph", "dwarf,512")
    )
    [(hottest, _)] = Counter({s: n for s, n in stacks.items() if "JS:" in s}).most_common(1)
    assert ";main;in_jit;JS:" in hottest
