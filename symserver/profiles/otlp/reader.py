"""Reads OTLP requests into one profile. Their senders have already stepped callers back."""

import functools
import io
from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import Any

from indexer.base.errors import MalformedError
from indexer.base.text import to_text
from symserver.process.model import ProcessMapping, ProcessModule, mapped_by_module
from symserver.profiles import model
from symserver.profiles.mappings import file_module
from symserver.profiles.model import Line, Measure, Profile, ProfileSite, SampledStack
from symserver.profiles.otlp.check import parse_request
from symserver.profiles.otlp.conventions import SentDictionary, SentMapping
from symserver.profiles.otlp.files import requests_in
from symserver.profiles.text_lines import as_path
from symserver.wire.provider import SymbolProvider

# A sample's command is the first of these that it has.
_COMMAND_KEYS = (b"thread.name", b"process.executable.name")
_KERNEL = ProcessModule("opaque", "[kernel]", reason="the sender did not name these kernel frames.")


def read_otlp(
    stream: io.BufferedIOBase, is_framed: bool, event: str | None, symbolizer: SymbolProvider
) -> Profile:
    profile = Profile()
    placer = _Placer(symbolizer)
    totals = defaultdict[Measure, Counter[SampledStack]](Counter)
    for body in requests_in(stream, is_framed, profile.notes):
        for measure, stack, value in _RequestReader(parse_request(body), profile, placer).samples():
            totals[measure][stack] += value
    if not totals:
        raise MalformedError("; ".join(["the OTLP profile has no samples", *profile.notes]))
    profile.mapped = mapped_by_module(placer.placed.values())
    profile.measures = list(totals)
    for place, values in enumerate(totals.values()):
        for stack, value in values.items():
            profile.stacks.setdefault(stack, [0] * len(totals))[place] = value
    names = [measure.name for measure in totals]
    if event and event not in names:
        raise model.no_such_event(event, names)
    profile.shown = names.index(event or ("samples" if "samples" in names else names[0]))
    if not event:
        profile.notes += model.other_events_note(names[profile.shown], names)
    return profile


class _Placer:
    """Works out, once for each mapping, what its addresses mean."""

    def __init__(self, symbolizer: SymbolProvider) -> None:
        self._symbolizer = symbolizer
        self.placed: dict[SentMapping, ProcessMapping] = {}

    def site(self, sent: SentMapping, address: int) -> ProfileSite:
        if sent.is_kernel:
            return ProfileSite(_KERNEL, address)
        if not (sent.path or sent.build_id) or (
            sent.is_bounded and not sent.start <= address < sent.limit
        ):
            return ProfileSite(_opaque("[unknown]", "no mapping holds the address."), address)
        if sent not in self.placed:
            self.placed[sent] = self._place(sent, address)
        return model.site_in(self.placed[sent], address)

    def _place(self, sent: SentMapping, address: int) -> ProcessMapping:
        probes = sent.probes(address) if sent.build_id else []
        answers = self._symbolizer.symbolize(probes) if probes else []
        reasons = [result.reasons for answer in answers for result in answer.results]
        module = file_module(as_path(to_text(sent.path)), sent.build_id)
        if module.kind == "file" and sent.has_files_own_addresses(reasons):
            module = module._replace(kind="linked" if sent.build_id else "unplaced")
        return ProcessMapping(sent.start, sent.limit, sent.offset, module)


def _opaque(path: str, reason: str) -> ProcessModule:
    return ProcessModule("opaque", path, reason=reason)


class _RequestReader:
    def __init__(self, request: Any, profile: Profile, placer: _Placer) -> None:
        self._request = request
        self._profile = profile
        self._placer = placer
        self._tables = request.dictionary
        self._dictionary = dictionary = SentDictionary(request.dictionary)
        self._frame_types = dictionary.foreign_frame_types()
        # Many entries refer to the same ones, so each is converted only once.
        self._text = functools.cache(lambda index: to_text(dictionary.string(index)))
        self._mapping = functools.cache(dictionary.mapping)
        self._site_number = functools.cache(lambda index: profile.number(self._site(index)))
        self._stack = functools.cache(self._read_stack)

    def samples(self) -> Iterator[tuple[Measure, SampledStack, int]]:
        for resource in self._request.resource_profiles:
            for sent in (each for scope in resource.scope_profiles for each in scope.profiles):
                kind = sent.sample_type
                name = self._text(kind.type_strindex) or "samples"
                measure = Measure(name, self._text(kind.unit_strindex))
                for sample in sent.samples:
                    stated = dict(self._dictionary.attributes(sample.attribute_indices))
                    command = next(filter(None, map(stated.get, _COMMAND_KEYS)), b"")
                    stack = SampledStack(to_text(command), self._stack(sample.stack_index))
                    # A sample that has only timestamps counts once for each.
                    yield measure, stack, sum(sample.values or [len(sample.timestamps_unix_nano)])

    def _read_stack(self, index: int) -> tuple[int, ...]:
        stacks = self._tables.stack_table
        sites = tuple(map(self._site_number, stacks[index].location_indices if stacks else ()))
        self._profile.caller_sites.update(sites[1:])
        return sites

    def _site(self, index: int) -> ProfileSite:
        if not self._tables.location_table:
            raise MalformedError("an OTLP stack refers to a location that the request lacks")
        location = self._tables.location_table[index]
        frame_type = next(filter(None, map(self._frame_types.get, location.attribute_indices)), b"")
        if frame_type == b"kernel":
            site = ProfileSite(_KERNEL, location.address)
        elif frame_type:
            module = _opaque(f"[{to_text(frame_type)}]", "only the sender can name such frames.")
            site = ProfileSite(module, location.address)
        else:
            site = self._placer.site(self._mapping(location.mapping_index), location.address)
        lines = (self._line(each) for each in location.lines if each.function_index)
        return site._replace(stated=tuple(line for line in lines if line.function))

    def _line(self, line: Any) -> Line:
        function = self._tables.function_table[line.function_index]
        system_name = self._text(function.system_name_strindex)
        name = self._text(function.name_strindex) or system_name
        file = self._text(function.filename_strindex)
        return Line(name, "" if system_name == name else system_name, file, line.line, line.column)
