"""The formats that a profile may come in, and how each is recognised and read.

A new format is one entry in `FORMATS`. Its reader is imported only when it is needed, because some
take long to load.
"""

import gzip
import io
import re
import zlib
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

from indexer.base.errors import LimitError, MalformedError
from indexer.base.text import detect_encoding
from symserver.process.model import ProcessMapping
from symserver.profiles.model import Profile
from symserver.profiles.perf.file import MAGICS
from symserver.profiles.resolve import ProfileResolver
from symserver.profiles.text_lines import text_lines

_GZIP = b"\x1f\x8b"
_BINARY = re.compile(rb"[\0-\x08\x0e-\x19]")
# Both an OTLP request and pprof start with field 1. In OTLP that starts with a message, and in
# pprof with a number. The Collector's file exporter puts a length before each request.
_OTLP_START = rb"\n[\x80-\xff]{0,4}[\x01-\x7f][\n\x12\x1a]"
_OTLP = re.compile(_OTLP_START)
_OTLP_JSON = re.compile(rb'\{\s*"(resourceProfiles|resource_profiles|dictionary)"')
_OTLP_FRAMED = re.compile(rb'[\0-\x08]...(%b|\x28\xb5\x2f\xfd|\{")' % _OTLP_START, re.DOTALL)
_LARGEST_PROTOBUF = 2 << 30


class ProfileSource(NamedTuple):
    stream: io.BufferedIOBase  # it can seek, and a reader gets it inflated and at its start
    event: str | None
    resolver: ProfileResolver
    max_file_size: int
    # Set if the stream is a file named `data`, as in a directory that `perf record` has made.
    directory: Path | None = None
    maps: Sequence[ProcessMapping] = ()  # only the text of perf script may need them


class InputFormat(NamedTuple):
    recognises: Callable[[bytes], bool]  # by the first 256 bytes
    read: Callable[[ProfileSource], Profile | None]  # None passes the input to the next format
    # Names that come from the program's runtime are kept. perf's names lack inline frames, so ours
    # replace them.
    keeps_stated_names: bool = False
    is_protobuf: bool = False  # such a file is read whole, so its size is checked first


def _is_binary(head: bytes) -> bool:
    return bool(_BINARY.search(head)) and detect_encoding(head).startswith("utf-8")


def _read_perf_data(source: ProfileSource) -> Profile:
    from symserver.profiles.perf.data import read_perf_data

    return read_perf_data(
        source.stream, source.event, source.resolver, source.max_file_size, source.directory
    )


def _is_cpu_profile(head: bytes) -> bool:
    from symserver.profiles.allocators.cpu import is_cpu_profile

    return is_cpu_profile(head)


def _read_cpu_profile(source: ProfileSource) -> Profile:
    from symserver.profiles.allocators.cpu import read_cpu_profile

    return read_cpu_profile(source.stream, source.event)


def _is_heap_profile(head: bytes) -> bool:
    from symserver.profiles.allocators.heap import is_heap_profile

    return is_heap_profile(head)


def _read_heap_profile(source: ProfileSource) -> Profile:
    from symserver.profiles.allocators.heap import read_heap_profile

    return read_heap_profile(source.stream, source.event)


def _read_pprof(source: ProfileSource) -> Profile | None:
    from symserver.profiles.pprof.reader import read_pprof

    return read_pprof(source.stream.read(), source.event, source.resolver.kallsyms is not None)


def _is_otlp(head: bytes) -> bool:
    is_request = _OTLP.match(head) and _BINARY.search(head)
    return bool(is_request or _OTLP_JSON.match(head) or _OTLP_FRAMED.match(head))


def _read_otlp(source: ProfileSource) -> Profile:
    from symserver.profiles.otlp.reader import read_otlp

    is_framed = bool(_OTLP_FRAMED.match(_head(source.stream)))
    return read_otlp(source.stream, is_framed, source.event, source.resolver.symbolizer)


def _read_perf_script(source: ProfileSource) -> Profile:
    from symserver.profiles.perf.script import read_perf_script

    lines, resolver = text_lines(source.stream), source.resolver
    return read_perf_script(lines, source.event, resolver.symbolizer, resolver.finder, source.maps)


# They are tried in this order, so a format with a magic number goes before those without one.
FORMATS = (
    InputFormat(lambda head: head.startswith(MAGICS), _read_perf_data),
    InputFormat(_is_cpu_profile, _read_cpu_profile),
    InputFormat(_is_heap_profile, _read_heap_profile),
    InputFormat(_is_otlp, _read_otlp, keeps_stated_names=True, is_protobuf=True),
    InputFormat(_is_binary, _read_pprof, keeps_stated_names=True, is_protobuf=True),
    InputFormat(lambda head: not _is_binary(head), _read_perf_script),
)


def read_profile(source: ProfileSource) -> tuple[Profile, InputFormat]:
    try:
        if _head(source.stream).startswith(_GZIP):
            source = source._replace(stream=gzip.GzipFile(fileobj=source.stream, mode="rb"))
        return _read_inflated(source)
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise MalformedError(f"its gzip data is damaged or cut short: {error}") from None


def _read_inflated(source: ProfileSource) -> tuple[Profile, InputFormat]:
    if not (head := _head(source.stream)):
        raise MalformedError("it is empty")
    for position, candidate in enumerate(each for each in FORMATS if each.recognises(head)):
        if not position:
            _check_size(source, candidate)
        source.stream.seek(0)
        if profile := candidate.read(source):
            return profile, candidate
    if MAGICS[0] in head:
        raise MalformedError("something was written before the start of this perf.data")
    raise MalformedError(
        "it is not perf.data, perf script's text, or a whole pprof profile,"
        " nor one from OpenTelemetry, jemalloc or gperftools"
    )


def _check_size(source: ProfileSource, candidate: InputFormat) -> None:
    stream, limit = source.stream, source.max_file_size
    if candidate.is_protobuf and limit > _LARGEST_PROTOBUF:
        if _is_larger(stream, _LARGEST_PROTOBUF):
            raise LimitError("the profile is not perf's, and is past pprof's limit of 2 GiB")
    elif (candidate.is_protobuf or isinstance(stream, gzip.GzipFile)) and _is_larger(stream, limit):
        raise LimitError(f"the profile's content is larger than max_file_size, {limit} bytes")


def _head(stream: io.BufferedIOBase) -> bytes:
    head = stream.read(256)
    stream.seek(0)
    return head


def _is_larger(stream: io.BufferedIOBase, size: int) -> bool:
    """Discards what it reads, so that a small file which inflates hugely costs no memory."""
    while stream.tell() <= size and stream.read(1 << 20):
        pass
    return stream.tell() > size
