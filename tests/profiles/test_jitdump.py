import gzip
import io
import re
from collections import Counter
from types import SimpleNamespace

import pytest

from indexer.base.errors import Error
from symserver.process.identification import BuildFinder
from symserver.profiles.convert import Options, convert
from symserver.profiles.jit.files import JitFiles
from symserver.profiles.pprof.schema import profile_class
from symserver.profiles.resolve import ProfileResolver
from tests.fuzz.targets._symbolizer import Inventor
from tests.profiles.jit_support import Dump, jit_recording
from tests.profiles.support import folded
from tests.support.product import index
from tests.support.tools import run, shell, write_files

# The lines around the loop take up more than the 64 bytes by which LLVM shifts its line table.
_SOURCE = """#include <time.h>
volatile long sink;
void hot(void) {
  sink = 1; sink = 2; sink = 3; sink = 4; sink = 5; sink = 6; sink = 7; sink = 8;
  for (long i = 0; i < 1000000; i++) sink += i;
  sink = 1; sink = 2; sink = 3; sink = 4; sink = 5; sink = 6; sink = 7; sink = 8;
}
int main(void) {
  for (clock_t end = clock() + CLOCKS_PER_SEC / 16; clock() < end;) hot();
}
"""


def leaves(profile, *beside, dumps=()):
    """Counts the samples by the function, file and line of their innermost frame."""
    symbolizer, files = Inventor(), JitFiles([], map(str, dumps), list(beside))
    finder = BuildFinder(symbolizer, {}, may_open_files=False)
    resolver = ProfileResolver(symbolizer, finder, jit_files=files)
    converted = convert(io.BytesIO(profile), resolver, Options("pprof"))
    message = profile_class().FromString(gzip.decompress(b"".join(converted.output)))
    text = [each.decode() for each in message.string_table]
    functions = {each.id: f"{text[each.name]} {text[each.filename]}" for each in message.function}
    places = {
        each.id: f"{functions[each.line[0].function_id]}:{each.line[0].line}".removesuffix(" :0")
        for each in message.location
        if each.line
    }
    counts = Counter()
    for sample in message.sample:
        counts[places.get(sample.location_id[0])] += sample.value[0]
    return counts, "\n".join((*converted.summary, *files.notes()))


@pytest.fixture(scope="module")
def lli(tmp_path_factory):
    directory = write_files(tmp_path_factory.mktemp("lli"), {"j.c": _SOURCE})
    shell(
        """export HOME=$PWD  # perf inject keeps copies of its files there
        clang-19 -g -S -emit-llvm j.c
        JITDUMPDIR=$PWD perf record -q -N -k mono -F 997 -g -e cpu-clock:u -o a.data \
            lli-19 -jit-kind=mcjit j.ll
        perf inject --jit -i a.data -o injected.data""",
        directory,
    )
    names = run("perf", "script", "-i", directory / "injected.data", "-G", "-F", "ip,sym").split()
    [dump] = directory.glob(".debug/jit/*/jit-*.dump")
    assert names.count("hot") > 20
    return SimpleNamespace(directory=directory, dump=dump, hot=names.count("hot"))


def test_llvms_code_has_the_samples_that_perf_inject_gives_it_and_its_lines(lli):
    counts, summary = leaves((lli.directory / "a.data").read_bytes())
    hot = Counter({place: n for place, n in counts.items() if place and place.startswith("hot ")})
    assert hot.total() == lli.hot
    assert re.fullmatch(r"hot .*j\.c:5", hot.most_common()[0][0])
    assert hot.most_common()[0][1] >= 0.9 * lli.hot
    assert f"took {lli.dump}\n" in summary + "\n"


def test_the_command_with_a_dump_for_perfs_text_and_with_an_injected_recording(lli):
    store = lli.directory / "store"
    index(store, lli.dump.parent)
    text = run("perf", "script", "-i", lli.directory / "a.data")
    for stacks, _ in (
        folded(store, "-", "--jitdump", lli.dump, input=text),
        folded(store, lli.directory / "injected.data"),
    ):
        assert sum(n for stack, n in stacks.items() if stack.endswith(";hot")) == lli.hot


def reusing(**options):
    dump = Dump(**options).lines(9, 0x10000, (0, 3, b"a.js"), (0x20, 4, b"\xff"))
    dump.load(10, 0x10000, "first", 1).add(4, 11, tail=bytes(24)).move(20, 0x10000, 0x13FF0, 1)
    return dump.load(30, 0x10000, "_ZN2vm6secondEv", 2).add(3, 40)


SAMPLES = ((5, 0x10000), (15, 0x10000), (16, 0x10020), (25, 0x14010), (35, 0x10020), (36, 0x10100))
BY_TIME = {"first a.js:3": 1, "first a.js:4": 2, "vm::second()": 1, None: 2}


@pytest.mark.parametrize("order", "<>")
def test_each_sample_has_the_code_that_was_there_at_its_time(tmp_path, order):
    (tmp_path / "jit-7.dump").write_bytes(reusing(order=order).data)
    counts, summary = leaves(jit_recording(*SAMPLES), tmp_path)
    assert counts == BY_TIME
    assert "only after the time of the sample" in summary


def test_cycles_are_converted_to_the_recordings_time(tmp_path):
    (tmp_path / "jit-7.dump").write_bytes(reusing(flags=1).data)
    samples = [(1000 + 3 * time, address) for time, address in SAMPLES]
    recording = jit_recording(*samples, clock=None, cycles=(2, 12, 1000))
    assert leaves(recording, tmp_path)[0] == BY_TIME


@pytest.mark.parametrize(
    ("flags", "clock", "mapped_at", "why"),
    [
        (0, None, 1, "record with -k mono"),
        (0, 0, 1, "record with -k mono"),
        (1, 1, 1, "it counts cycles"),
        (0, 1, 10**10, "from another run"),
    ],
)
def test_without_a_common_clock_a_reused_address_has_no_name(
    tmp_path, flags, clock, mapped_at, why
):
    (dump := tmp_path / "jit-7.dump").write_bytes(reusing(flags=flags).data)
    counts, summary = leaves(jit_recording(*SAMPLES, clock=clock, dumps=[(mapped_at, 7, dump)]))
    assert counts == {"first a.js:4": 1, None: 5}
    assert re.search(f"2 unresolved: several functions have held the address.*{why}", summary)


@pytest.mark.parametrize("stray", [b"\xd9^\x03", b"a\0\0b"])
def test_lines_with_stray_memory_for_a_file_are_left_out(tmp_path, stray):
    """Node 20 writes those."""
    dump = Dump().lines(9, 0x10000, (0, 1, stray), (0x10, 2, stray)).load(10, 0x10000, "hot")
    (tmp_path / "jit-7.dump").write_bytes(dump.data)
    counts, summary = leaves(jit_recording((20, 0x10020)), tmp_path)
    assert (counts, "damaged line tables" in summary) == ({"hot": 1}, True)


def test_of_two_maps_for_one_process_the_unused_one_is_named(tmp_path):
    maps = [tmp_path / "first.map", tmp_path / "second.map"]
    for path in maps:
        path.write_text("10000 1000 code\n")
    note = next(JitFiles(map(str, maps), [], []).notes())
    assert note.startswith(f"{maps[0]} was not used, since {maps[1]} takes its place")


def test_a_dump_that_is_being_written_and_a_perf_map_for_the_rest(tmp_path):
    whole = Dump().load(10, 0x10000, "whole").data
    (tmp_path / "perf-7.map").write_text("10000 1000 from the map\n")
    for cut in (5, 30, 100):
        more = Dump().load(11, 0x10100, "partial").data[40 : 40 + cut]
        (tmp_path / "jit-7.dump").write_bytes(whole + more)
        counts, summary = leaves(jit_recording((20, 0x10000), (21, 0x10100)), tmp_path)
        assert counts == {"whole": 1, "from the map": 1}
        assert "last record is not whole" in summary


def test_a_containers_dump_is_taken_only_if_one_process_can_have_written_it(tmp_path):
    (tmp_path / "jit-1.dump").write_bytes(Dump(pid=1).load(10, 0x10000, "inside").data)
    mapped = [(1, 7, "/in/container/jit-1.dump"), (1, 8, "/in/container/jit-1.dump")]
    assert leaves(jit_recording((20, 0x10000), dumps=mapped[:1]), tmp_path)[0] == {"inside": 1}
    recording = jit_recording((20, 0x10000), dumps=mapped)
    counts, summary = leaves(recording, tmp_path)
    assert (counts, "under the name jit-7.dump" in summary) == ({None: 1}, True)
    renamed = (tmp_path / "jit-1.dump").rename(tmp_path / "jit-7.dump")
    assert leaves(recording, dumps=[renamed])[0] == {"inside": 1}


def test_a_given_dump_of_another_process_or_a_damaged_one(tmp_path):
    (dump := tmp_path / "saved").write_bytes(Dump(pid=8).load(10, 0x10000, "other").data)
    counts, summary = leaves(jit_recording((20, 0x10000)), dumps=[dump])
    assert (counts, "saved was not used" in summary) == ({None: 1}, True)
    dump.write_bytes(Dump().move(10, 0x10000, 0x11000).data)
    with pytest.raises(Error, match="saved: the jitdump is damaged"):
        leaves(jit_recording((20, 0x10000)), dumps=[dump])
