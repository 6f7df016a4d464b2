"""Answers the body of `POST /trace`, in a worker that need not load the web server for it."""

from collections.abc import Callable

import msgspec

from indexer.base.text import detect_encoding
from symserver.client.in_worker import ParentSymbolizer
from symserver.process.identification import BuildFinder, parse_given_builds
from symserver.text.rewriter import Rewriter, read_maps, split_lines
from symserver.wire.decoding import decode_body
from symserver.wire.traces import TraceOptions, TraceRequest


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
    decode: Callable[[bytes], TraceRequest], body: bytes, options: TraceOptions, wants_json: bool
) -> tuple[bytes, str]:
    """Returns the answer's body and the summary."""
    asked = decode(body)
    maps = read_maps(split_lines(asked.maps), "maps") if asked.maps.strip() else []
    symbolizer = ParentSymbolizer()
    finder = BuildFinder(symbolizer, asked.modules, may_open_files=False)
    rewriter = Rewriter(symbolizer, finder, maps, options)
    lines = split_lines(asked.text)
    if wants_json:
        return msgspec.json.encode(rewriter.as_json(lines)), ""
    text, _ = rewriter.rewrite(lines)
    return text.encode("utf-8", "surrogateescape"), "\n".join(rewriter.summary())
