"""Answers the body of `POST /profile`, in a worker that need not load the web server for it."""

from pathlib import Path

from symserver.client.in_worker import ParentSymbolizer
from symserver.process.identification import BuildFinder
from symserver.profiles.convert import Options, convert
from symserver.profiles.resolve import ProfileResolver


def convert_in_worker(
    body: Path, given: dict[str, str], options: Options
) -> tuple[bytes, list[str]]:
    """Returns the answer's body and the lines of the summary."""
    symbolizer = ParentSymbolizer()
    resolver = ProfileResolver(symbolizer, BuildFinder(symbolizer, given, may_open_files=False))
    with body.open("rb") as stream:
        converted = convert(stream, resolver, options)
    return b"".join(converted.output), converted.summary
