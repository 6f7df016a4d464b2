"""Inputs that have only mappings, against which the stored layout must be tested."""

import base64
import json
import struct

import pytest

from symserver.profiles.pprof.schema import profile_class
from tests.moved_code.conftest import NAMES, observe
from tests.otlp.support import PATH, PROTOBUF, Sender, lines_of
from tests.profiles.support import Recording, folded, parse_folded
from tests.support.product import index
from tests.support.tools import run

_JSON = {"Content-Type": "application/json", "Accept": "application/json"}
_FAR = 0x7F12_3450_0000


def _profile(server, content):
    answer = server.request("POST", "/profile?format=folded", content)
    assert answer.status == 200, answer.body
    return [stack.split(";")[-2:] for stack in parse_folded(answer.body.decode())]


def _recording(program, seen):
    recording = Recording()
    recording.exec(1, 7, "app")
    for each in seen.code:
        size = each.end - each.start
        recording.mmap(2, 7, each.start, size, each.offset, each.path, program.build_id)
    return recording


def _by_perf(server, program, seen):
    recording = _recording(program, seen)
    recording.sample(3, 7, seen.leaf, seen.caller)
    return _profile(server, recording.data)[0]


def _by_pprof(server, program, seen):
    message = profile_class()(string_table=[b"", b"samples", program.build_id.encode()])
    message.sample_type.add(type=1)
    for number, each in enumerate(seen.code, 1):
        bounds = {"memory_start": each.start, "memory_limit": each.end}
        message.mapping.add(id=number, file_offset=each.offset, build_id=2, **bounds)
    for number, address in enumerate((seen.leaf, seen.caller - 1), 1):
        holder = next(n for n, each in enumerate(seen.code, 1) if each.holds(address))
        message.location.add(id=number, mapping_id=holder, address=address)
    message.sample.add(location_id=[1, 2], value=[1])
    return _profile(server, message.SerializeToString())[0]


def _by_cpu_profile(server, program, seen):
    words = 0, 3, 0, 1000, 0, 1, 2, seen.leaf, seen.caller, 0, 1, 0
    return _profile(server, struct.pack("<12Q", *words) + seen.maps.encode())[0]


def _by_trace(server, program, seen):
    text = f"    @ {seen.leaf + 1:#18x}  (unknown)\n    @ {seen.caller:#18x}  (unknown)\n"
    body = {"text": text, "maps": seen.maps, "modules": {str(program.path): program.build_id}}
    answer = server.request("POST", "/trace", json.dumps(body), _JSON).json()
    return [line["frames"][-1]["function"] for line in answer["lines"]][::-1]


def _unwind(server, program, seen):
    """The thread stands at the first instruction of `leaf`."""
    mappings = [
        {"start": m.start, "end": m.end, "offset": m.offset, "build_id": program.build_id}
        for m in seen.code
    ]
    stack = base64.b64encode(struct.pack("<Q", seen.caller)).decode()
    thread = {"registers": {"rip": seen.leaf, "rsp": 1 << 40}, "stack": stack}
    body = {"architecture": "x86_64", "mappings": mappings, "threads": [thread]}
    return server.request("POST", "/unwind", json.dumps(body), _JSON).json()["threads"][0]


def _by_unwind(server, program, seen):
    results = _unwind(server, program, seen)["results"]
    return [result["frames"][-1]["function"] for result in results][::-1]


def _otlp_request(program, seen):
    sender, locations = Sender(), []
    for address in (seen.leaf, seen.caller - 1):
        each = next(each for each in seen.code if each.holds(address))
        mapping = sender.mapping(each.start, each.end, each.offset, gnu=program.build_id)
        locations.append(sender.location(mapping, address))
    sender.sample(*locations)
    return sender.body, locations


def _by_otlp_file(server, program, seen):
    return _profile(server, _otlp_request(program, seen)[0])[0]


def _by_otlp(server, program, seen):
    body, locations = _otlp_request(program, seen)
    assert server.request("POST", PATH, body, PROTOBUF).status == 200
    received = server.back_end.last_request()
    return [line[0] for location in locations[::-1] for line in lines_of(received, location)]


_READERS = [_by_perf, _by_pprof, _by_cpu_profile, _by_trace, _by_unwind, _by_otlp, _by_otlp_file]


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("mode", ["m", "mP"])
def test_every_input_names_the_functions_that_ran(programs, server, name, mode):
    program = programs.by_name[name]
    seen = observe(program, mode)
    assert len(seen.code) == (3 if "P" in mode else 1)
    named = {read.__name__: read(server, program, seen) for read in _READERS}
    assert named == {reader: ["middle", "leaf"] for reader in named}


@pytest.mark.parametrize(("name", "mode"), [("patched", "mH"), ("original", "mA"), ("pie", "mF")])
def test_maps_give_a_hole_in_a_file_back_to_it(programs, server, name, mode):
    program = programs.by_name[name]
    seen = observe(program, mode)
    assert not any(each.holds(seen.leaf) for each in seen.code)
    assert _by_cpu_profile(server, program, seen) == ["middle", "leaf"]
    assert _by_trace(server, program, seen) == ["middle", "leaf"]


def test_a_movable_file_is_placed_by_its_size_or_not_at_all(programs, server):
    program = programs.by_name["pie"]
    seen = observe(program)
    [code] = seen.code
    seen.code = [code._replace(offset=code.offset + 0x2000)]
    for read in (_by_perf, _by_pprof, _by_unwind, _by_otlp, _by_otlp_file):
        assert read(server, program, seen) == ["middle", "leaf"]
    seen.code = [seen.code[0]._replace(end=code.end - 0x1000)]
    thread = _unwind(server, program, seen)
    assert thread["stopped"] == "layout_mismatch"
    [result] = thread["results"]
    assert (result["frames"], result["reasons"]) == ([], ["layout_mismatch"])
    assert _by_otlp(server, program, seen) == []
    assert not {"before", "leaf", "middle", "after"} & set(_by_perf(server, program, seen))


@pytest.mark.parametrize("order", ["program", "library libc", "libc library"])
def test_perf_takes_anonymous_code_only_for_a_file_that_cannot_be_unloaded(programs, server, order):
    program = programs.by_name["pie"]
    seen = observe(program)
    [code] = seen.code
    recording = Recording()
    recording.exec(1, 7, "app")
    files = order.split() if order == "program" else ["other", *order.split()]
    for time, name in enumerate(files, 2):
        if name in ("program", "library"):
            place = code.start, code.end - code.start, code.offset, code.path, program.build_id
        else:
            place = _FAR + 0x1000 * time, 0x1000, 0x1000, f"/lib/{name}.so.6", f"{time:040}"
        recording.mmap(time, 7, *place)
    recording.fork(10, 8, 7)
    recording.mmap(11, 8, seen.leaf & -4096, 0x2000, 0, "//anon", "00" * 20)
    recording.sample(12, 8, seen.leaf, seen.caller)
    [stack] = _profile(server, recording.data)
    if order == "libc library":
        assert not {"before", "leaf", "middle", "after"} & set(stack)
    else:
        assert stack == ["middle", "leaf"]


def test_a_real_recording_and_its_text(programs, server):
    program, data = programs.by_name["patched"], programs.directory / "perf.data"
    record = "perf", "record", "-q", "-N", "-F", "997", "-e", "cpu-clock:u", "-o", data
    run(*record, "--call-graph", "dwarf,1024", program.path, "s")
    assert ["middle", "leaf"] in _profile(server, data.read_bytes())
    script = "perf", "script", "-i", data, "--no-inline", "-F", "comm,tid,time,event,ip,dso"
    text = run(*script, "--show-mmap-events")
    assert ["middle", "leaf"] in _profile(server, text.encode())
    # Without the mappings, only the file at the program's path shows the layout.
    stacks, _ = folded(programs.store, "-", input=run(*script))
    assert stacks.most_common(1)[0][0].endswith(";main;middle;leaf")


def test_the_kernels_segfault_line_states_its_mapping(programs, server):
    program = programs.by_name["patched"]
    seen = observe(program)
    [code] = seen.code
    place = f"{code.file_offset(seen.leaf):x},{code.start:x}+{code.end - code.start:x}"
    text = f"patched[7]: segfault at 0 ip {seen.leaf:016x} sp 7ffc0 error 6 in patched[{place}]\n"
    answer = server.request("POST", "/trace", json.dumps({"text": text}), _JSON).json()
    assert answer["lines"][0]["frames"][-1]["function"] == "leaf"


def test_a_local_file_completes_a_stored_one_that_has_another_layout(programs, tmp_path):
    program = programs.by_name["patched"]
    run("strip", programs.directory / "stored/linked/patched", "-o", tmp_path / "stripped")
    index(tmp_path / "store", "--workers=1", tmp_path / "stripped")
    seen = observe(program)
    recording = _recording(program, seen)
    recording.sample(3, 7, seen.leaf, seen.caller)
    stacks, _ = folded(tmp_path / "store", "-", input=recording.data)
    assert list(stacks) == ["app;middle;leaf"]
