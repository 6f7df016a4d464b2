"""Answers the body of `POST /profile`, in a worker that need not load the web server for it."""

import contextlib
import dataclasses
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import msgspec

from indexer.base.errors import MalformedError, store_write_error
from symserver.client.in_worker import ParentSymbolizer
from symserver.process.identification import BuildFinder
from symserver.process.maps import parse_maps
from symserver.profiles.convert import (
    Options,
    ResolvedProfile,
    convert,
    load_base,
    load_profile,
    with_base_flags,
    write_profile,
)
from symserver.profiles.details import describe_profile
from symserver.profiles.model import ChoiceError, without_flags
from symserver.profiles.resolve import ProfileResolver
from symserver.profiles.text_lines import text_lines
from symserver.wire.profiles import ProfileResponse

_NAMED_PARTS = ("base", "maps", "base_maps")


class ProfileJob(NamedTuple):
    options: Options
    given: dict[str, str]
    base_given: dict[str, str]
    base_event: str | None
    content_type: str
    wants_details: bool


def convert_in_worker(body: Path, job: ProfileJob) -> tuple[bytes, list[str]]:
    """Returns the answer's body and the lines of the summary."""
    symbolizer = ParentSymbolizer()
    resolver, base_resolver = (
        ProfileResolver(symbolizer, BuildFinder(symbolizer, given, may_open_files=False))
        for given in (job.given, job.base_given)
    )
    files = _split_form(body, job.content_type)
    base = _read_base(files, job, base_resolver)
    options = _with_maps(job.options, files.get("maps"))
    with files["profile"].open("rb") as stream, _worded_for(job):
        if not job.wants_details:
            converted = convert(stream, resolver, options, base=base)
            return b"".join(converted.output), converted.summary
        new = load_profile(stream, resolver, options, None, is_passed_on=False)
    answer = ProfileResponse(
        profile=describe_profile(new, resolver),
        base=describe_profile(base, base_resolver) if base else None,
    )
    try:
        with _worded_for(job):
            converted = write_profile(new, options, base)
    except ChoiceError as error:
        # The details list the other events, with which it may succeed.
        answer.no_output = str(error)
        return msgspec.json.encode(answer), new.summary
    answer.output = b"".join(converted.output).decode()
    answer.comparison = list(converted.comparison)
    return msgspec.json.encode(answer), converted.summary


def _read_base(
    files: dict[str, Path], job: ProfileJob, resolver: ProfileResolver
) -> ResolvedProfile | None:
    if "base" not in files:
        if job.base_given or job.base_event:
            raise ChoiceError("base_module and base_event need a form with the part base")
        return None
    options = dataclasses.replace(job.options, event=job.base_event or job.options.event)
    try:
        with files["base"].open("rb") as stream, _worded_for(job):
            return load_base(stream, resolver, _with_maps(options, files.get("base_maps")))
    except (MalformedError, ChoiceError) as error:
        raise MalformedError(f"its part base: {with_base_flags(str(error))}") from None


def _with_maps(options: Options, maps: Path | None) -> Options:
    if maps is None:
        return options
    with maps.open("rb") as stream:
        lines = list(filter(str.strip, text_lines(stream)))
    if not (entries := parse_maps(lines)) and lines:
        raise MalformedError("no line of the maps is like those of /proc/PID/maps")
    return dataclasses.replace(options, maps=entries)


@contextlib.contextmanager
def _worded_for(job: ProfileJob) -> Iterator[None]:
    """A client that asks for the details has controls of its own, and is told of no flags."""
    try:
        yield
    except ChoiceError as error:
        [message] = error.args
        raise ChoiceError(without_flags(message) if job.wants_details else str(message)) from None


def _split_form(body: Path, content_type: str) -> dict[str, Path]:
    """Writes the parts of a form to files beside the body. Any other body is one profile."""
    import multipart

    media_type, parameters = multipart.parse_options_header(content_type)
    if media_type != "multipart/form-data" or not parameters.get("boundary"):
        return {"profile": body}
    files: dict[str, Path] = {}
    try:
        with body.open("rb") as stream, contextlib.ExitStack() as parts:
            parser = multipart.PushMultipartParser(parameters["boundary"])
            for event in parser.parse_blocking(stream.read, 1 << 20):
                if isinstance(event, multipart.MultipartSegment):
                    # A form with one file may call it anything.
                    name = event.name if event.name in _NAMED_PARTS else "profile"
                    if name in files:
                        raise MalformedError("a form has one part profile, and at most one base")
                    files[name] = body.with_name(name)
                    part = parts.enter_context(files[name].open("wb"))
                elif event:
                    part.write(event)
    except multipart.MultipartError as error:
        raise MalformedError(f"it is not a whole multipart form: {error}") from None
    except OSError as error:
        raise store_write_error(error) from error
    if "profile" not in files:
        raise MalformedError("the form lacks the part profile")
    return files
