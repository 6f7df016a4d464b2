"""Answers the body of `POST /trace`, in a worker that need not load the web server for it."""

from collections.abc import Callable

import msgspec
from msgspec.structs import replace

from indexer.base.errors import MalformedError
from indexer.base.limits import Limits
from indexer.base.text import detect_encoding, path_text
from symserver.client.in_worker import ParentSymbolizer
from symserver.process.choices import parse_given_builds
from symserver.process.identification import BuildFinder
from symserver.text.groups import spell_groups
from symserver.text.log_input import LogInput
from symserver.text.rewriter import Rewriter, read_maps, split_lines
from symserver.wire.crashes.traces import TraceOptions, TraceRequest
from symserver.wire.decoding import decode_body
from symserver.wire.errors import RequestError


def from_json(body: bytes) -> TraceRequest:
    asked = decode_body(body, TraceRequest)
    asked.modules = parse_given_builds(asked.modules, "modules")
    return asked


def from_text(body: bytes) -> TraceRequest:
    encoding = detect_encoding(body)
    if encoding.startswith("utf-8"):
        return TraceRequest(body.decode("utf-8", "surrogateescape"))
    return TraceRequest(body.decode(encoding, "replace"))


def rewrite_in_worker(
    decode: Callable[[bytes], TraceRequest],
    body: bytes,
    options: TraceOptions,
    wants_json: bool,
    limits: Limits,
) -> tuple[bytes, list[str]]:
    """Returns the answer's body and the lines of the summary."""
    log = LogInput([body], limits)
    asked = decode(_content(log, limits.max_request_size))
    damage = [f"the body: {log.damage}"] if log.damage else []
    if not options.resolve:
        return path_text(asked.text).encode(), damage
    maps = read_maps(split_lines(asked.maps), "maps") if asked.maps.strip() else []
    symbolizer = ParentSymbolizer()
    finder = BuildFinder(symbolizer, asked.modules, may_open_files=False)
    rewriter = Rewriter(symbolizer, finder, maps, options, asked.program, choices=asked.choices)
    lines = split_lines(asked.text)
    if wants_json:
        trace = rewriter.as_json(lines)
        return msgspec.json.encode(replace(trace, summary=damage + trace.summary)), []
    if options.group:
        rewriter.count_crashes(lines)
        text = spell_groups(rewriter.groups())
    else:
        text = rewriter.text_of(lines)
    return text.encode("utf-8", "surrogateescape"), damage + rewriter.summary()


def _content(log: LogInput, limit: int) -> bytes:
    chunks, size = [], 0
    for chunk in log.chunks:
        chunks.append(chunk)
        size += len(chunk)
        if size > limit:
            cause = f"the body: decompressed, it is larger than max_request_size, {limit} bytes"
            raise RequestError(cause, "too_large")
    if log.damage and not size:
        raise MalformedError(f"the body: {log.damage}")
    return b"".join(chunks)
