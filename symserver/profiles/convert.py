"""Detects a profile's format, reads it, names its addresses and writes it in another format."""

import dataclasses
import gzip
import io
import re
import zlib
from collections.abc import Iterable
from typing import Literal, NamedTuple

from indexer.base.errors import LimitError, MalformedError
from indexer.base.limits import Limits
from indexer.base.text import detect_encoding, printable
from symserver.process.coverage import Coverage
from symserver.profiles.model import Profile
from symserver.profiles.named_stacks import name_stacks, write_folded, write_top
from symserver.profiles.perf.file import MAGICS
from symserver.profiles.resolve import ProfileResolver
from symserver.profiles.text_lines import text_lines

Format = Literal["top", "folded", "svg", "pprof"]
_GZIP = b"\x1f\x8b"
_BINARY = re.compile(rb"[\0-\x08\x0e-\x19]")
_LARGEST_PROTOBUF = 2 << 30


@dataclasses.dataclass(frozen=True)
class Options:
    format: Format
    event: str | None = None
    show_modules: bool = False
    title: str = "Flame graph"
    max_file_size: int = Limits.max_file_size


class Converted(NamedTuple):
    output: Iterable[bytes]  # it comes in parts, since folded stacks are very large as text
    notes: list[str]  # about the profile as a whole
    coverage: Coverage
    summary: list[str]  # the coverage, then the notes, then the builds that were assumed


def convert(stream: io.BufferedIOBase, resolver: ProfileResolver, options: Options) -> Converted:
    """`stream` must be able to seek: perf.data is read twice."""
    try:
        profile, is_pprof = _read(stream, resolver, options)
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise MalformedError(f"its gzip data is damaged or cut short: {error}") from None
    # Names in pprof come from the program's runtime, and are kept. perf's names lack inline
    # frames, so ours replace them.
    names = resolver.resolve(profile, keeps_stated_names=is_pprof)
    lines = (*names.coverage.lines(), *profile.notes, *resolver.finder.notes())
    summary = list(map(printable, lines))
    if options.format == "pprof":
        from symserver.profiles.pprof_writer import write_pprof

        output = write_pprof(profile, names, summary)
        return Converted([output], profile.notes, names.coverage, summary)
    stacks = name_stacks(profile, names, show_modules=options.show_modules)
    parts: Iterable[str]
    if options.format == "svg":
        from symserver.profiles.flame_graph import write_flame_graph

        parts = [write_flame_graph(stacks, options.title, summary)]
    else:
        parts = write_folded(stacks) if options.format == "folded" else [write_top(stacks)]
    return Converted(map(str.encode, parts), profile.notes, names.coverage, summary)


def _head(stream: io.BufferedIOBase) -> bytes:
    head = stream.read(256)
    stream.seek(0)
    return head


def _is_larger(stream: io.BufferedIOBase, size: int) -> bool:
    """Discards what it reads, so that a small file which inflates hugely costs no memory."""
    while stream.tell() <= size and stream.read(1 << 20):
        pass
    is_larger = stream.tell() > size
    stream.seek(0)
    return is_larger


def _read(
    stream: io.BufferedIOBase, resolver: ProfileResolver, options: Options
) -> tuple[Profile, bool]:
    """Each reader is imported only for its own format: some take long to load."""
    event, limit = options.event, options.max_file_size
    if _head(stream).startswith(_GZIP):
        stream = gzip.GzipFile(fileobj=stream, mode="rb")
    if not (head := _head(stream)):
        raise MalformedError("it is empty")
    is_perf_data = head.startswith(MAGICS)
    is_wide = not detect_encoding(head).startswith("utf-8")
    is_pprof = _BINARY.search(head) and not is_wide and not is_perf_data
    if is_pprof and limit > _LARGEST_PROTOBUF:
        if _is_larger(stream, _LARGEST_PROTOBUF):
            raise LimitError("the profile is not perf's, and is past pprof's limit of 2 GiB")
    elif (is_pprof or isinstance(stream, gzip.GzipFile)) and _is_larger(stream, limit):
        raise LimitError(f"the profile's content is larger than max_file_size, {limit} bytes")
    if is_perf_data:
        from symserver.profiles.perf.data import read_perf_data

        return read_perf_data(stream, event, resolver.symbolizer, resolver.finder, limit), False
    if is_pprof:
        from symserver.profiles.pprof_reader import read_pprof

        if profile := read_pprof(stream.read(), event):
            return profile, True
        if MAGICS[0] in head:
            raise MalformedError("something was written before the start of this perf.data")
        raise MalformedError("it is not perf.data, perf script's text, or a whole pprof profile")
    from symserver.profiles.perf.script import read_perf_script

    return read_perf_script(text_lines(stream), event), False
