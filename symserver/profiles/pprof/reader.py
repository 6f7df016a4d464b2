"""Reads pprof. Whoever wrote it has already moved return addresses into their calls."""

import contextlib
import functools
import os
from typing import Any

from google.protobuf.message import DecodeError

from indexer.base.errors import MalformedError
from indexer.base.text import to_text
from indexer.tables.demangle import Namer
from symserver.process.model import (
    FIRST_KERNEL_ADDRESS,
    ProcessMapping,
    ProcessModule,
    listed_mapping,
    mapped_by_module,
)
from symserver.process.perf.lines import PERF_KERNEL
from symserver.profiles import model
from symserver.profiles.mappings import kernel_mapping, user_mapping
from symserver.profiles.model import Label, Line, Measure, Profile, ProfileSite, SampledStack
from symserver.profiles.pprof.schema import profile_class
from symserver.profiles.text_lines import as_path
from symserver.wire.build_id import parse_build_id
from symserver.wire.errors import RequestError

COMMAND_LABEL = "comm"
_NO_MAPPING = ProcessModule(
    "opaque", "[unknown]", reason="the profile has no mapping for the address."
)


def read_pprof(data: bytes, event: str | None, has_kallsyms: bool) -> Profile | None:
    """Returns None if the data is not a pprof profile."""
    try:
        message = profile_class().FromString(data)
    except DecodeError:
        return None
    if not message.sample_type or message.string_table[:1] != [b""]:
        return None
    try:
        return _PprofReader(message, has_kallsyms).read(event)
    except KeyError:
        raise MalformedError("the pprof profile refers to an entry that it lacks") from None


class _PprofReader:
    def __init__(self, message: Any, has_kallsyms: bool) -> None:
        self._has_kallsyms = has_kallsyms
        self._notes: list[str] = []
        self._message = message
        self._strings = dict(enumerate(map(to_text, message.string_table)))
        # Many entries may refer to one long string, so each string is converted only once.
        self._as_path = functools.cache(as_path)
        self._from_symbol = functools.cache(Namer().from_symbol)
        self._mappings = {each.id: self._mapping(each) for each in message.mapping}
        self._functions = {each.id: self._function(each) for each in message.function}

    def read(self, event: str | None) -> Profile:
        message, strings = self._message, self._strings
        profile = Profile(
            measures=[self._measure(each) for each in message.sample_type],
            period=(self._measure(message.period_type), message.period),
            start_nanoseconds=message.time_nanos,
            duration_nanoseconds=message.duration_nanos,
            comments=[strings[comment] for comment in message.comment],
            drop_frames=strings[message.drop_frames],
            keep_frames=strings[message.keep_frames],
            notes=list(dict.fromkeys(self._notes)),
        )
        profile.mappings += self._mappings.values()
        profile.mapped = mapped_by_module(profile.mappings)
        self._choose_measure(profile, event)
        locations = {each.id: each for each in message.location}
        numbers: dict[int, int] = {}
        for sample in message.sample:
            if len(sample.value) != len(profile.measures):
                raise MalformedError("a pprof sample has not one value for each sample type")
            for location in sample.location_id:
                if location not in numbers:
                    numbers[location] = profile.number(self._site(locations[location]))
            labels = [
                Label(strings[each.key], strings[each.str], each.num, strings[each.num_unit])
                for each in sample.label
            ]
            stack = SampledStack(
                next((label.text for label in labels if label.key == COMMAND_LABEL), ""),
                tuple(numbers[location] for location in sample.location_id),
                tuple(label for label in labels if label.key != COMMAND_LABEL),
            )
            profile.caller_sites.update(stack.sites[1:])
            profile.add_values(stack, sample.value)
        if not profile.stacks:
            raise MalformedError("the profile has no samples")
        tidied = {
            each.id: name
            for each in message.function
            if (name := self._functions[each.id].function) != strings[each.name]
        }
        profile.pprof = model.PprofInput(message, numbers, tidied)
        return profile

    def _choose_measure(self, profile: Profile, wanted: str | None) -> None:
        names = [measure.name for measure in profile.measures]
        if wanted and wanted not in names:
            raise model.no_such_event(wanted, names)
        choices = (wanted, self._strings[self._message.default_sample_type], "samples", names[-1])
        profile.shown = next(names.index(name) for name in choices if name in names)
        if not wanted and names[profile.shown] != "samples":
            profile.notes += model.other_events_note(names[profile.shown], names)

    def _measure(self, value_type: Any) -> Measure:
        return Measure(self._strings[value_type.type], self._strings[value_type.unit])

    def _mapping(self, entry: Any) -> ProcessMapping:
        path, build_id = self._as_path(self._strings[entry.filename]), None
        with contextlib.suppress(RequestError):
            build_id = parse_build_id(self._strings[entry.build_id])
        start, end = entry.memory_start, entry.memory_limit
        listed = listed_mapping(start, end, entry.file_offset, build_id, path)
        is_high = start >= FIRST_KERNEL_ADDRESS
        if path.startswith(PERF_KERNEL) or (
            is_high and os.path.basename(path).startswith("vmlinu")
        ):
            return self._kernel(listed)
        if is_high and path != "[vsyscall]":
            return kernel_mapping(listed)
        if (pid := model.pid_of_jit_map(path)) is not None:
            return ProcessMapping(start, end, 0, model.jit_module(pid))
        if not path and not build_id:
            return ProcessMapping(start, end, 0, _NO_MAPPING)
        if end <= start or (start, entry.file_offset, end) == (0, 0, (1 << 64) - 1):
            return ProcessMapping(0, 1 << 64, 0, ProcessModule("unplaced", path, build_id))
        return user_mapping(0, listed)

    def _kernel(self, listed: ProcessMapping) -> ProcessMapping:
        """The path may end in the relocation symbol, as `[kernel.kallsyms]_text` does.

        perf gives that symbol's address as the offset. Converters may set the offset to 0 instead,
        and start the mapping at the symbol.
        """
        path = listed.path if listed.path.startswith(PERF_KERNEL) else PERF_KERNEL
        address = listed.offset if listed.offset and listed.holds(listed.offset) else listed.start
        if path == PERF_KERNEL:
            if self._has_kallsyms or address < FIRST_KERNEL_ADDRESS:
                address = 0
            else:
                path += "_stext"
                note = (
                    f"{PERF_KERNEL}: took {address:#x} for the address of _stext, as pprof does,"
                    " since the mapping names no symbol"
                )
                self._notes.append(model.FlagAdvice.of(f"{note}; --kallsyms would make sure", note))
        module = listed.module._replace(path=path)
        return kernel_mapping(listed._replace(offset=address, module=module))

    def _function(self, entry: Any) -> Line:
        name, raw_name = self._strings[entry.name], self._strings[entry.system_name]
        name, file = name or raw_name, self._strings[entry.filename]
        # Tidying a symbol drops `.cold` and `@version`, but in Go's `main.cold` and a script's
        # `@scope` those belong to the name.
        if not file.endswith(".go") and "@" not in name:
            name = self._from_symbol(name).function
        return Line(name, "" if raw_name == name else raw_name, file, start_line=entry.start_line)

    def _site(self, location: Any) -> ProfileSite:
        site = ProfileSite(_NO_MAPPING, location.address)
        if location.mapping_id:
            mapping = self._mappings[location.mapping_id]
            if mapping.holds(location.address):
                site = model.site_in(mapping, location.address)
            elif location.line:
                site = ProfileSite(mapping.module, location.address)
        lines = [
            self._functions[each.function_id]._replace(line=each.line, column=each.column)
            for each in location.line
        ]
        return site._replace(stated=tuple(line for line in lines if line.function))
