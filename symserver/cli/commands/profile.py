"""Names the addresses in a profile: perf.data, the text of perf script, pprof, or one from
OpenTelemetry, jemalloc or gperftools. Writes a table of the top functions, folded stacks (.folded),
a flame graph (.svg) or pprof (.pb.gz)."""

import argparse
import contextlib
import dataclasses
import gc
import io
import os
import shutil
import sys
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple, cast, get_args

from indexer.base.errors import Error, MalformedError, os_cause
from symserver.cli.asking import read_kallsyms_file
from symserver.cli.console import UsageError, discard_stdout
from symserver.cli.trace_options import (
    add_trace_arguments,
    given_modules,
    open_finder,
    report,
    report_lines,
)
from symserver.process.choices import parse_given_builds
from symserver.profiles.convert import Format, Options, convert, load_base, with_base_flags
from symserver.profiles.jit.files import JitFiles
from symserver.profiles.model import ChoiceError
from symserver.profiles.resolve import ProfileResolver
from symserver.settings import Settings
from symserver.wire.errors import RequestError
from symserver.wire.profiles import Weight

_FORMATS: dict[str, Format] = {
    ".folded": "folded",
    ".svg": "svg",
    ".pb.gz": "pprof",
    ".pprof": "pprof",
    ".txt": "top",
}

# These describe one recording, so the base has a twin of each, such as --base-module.
_LISTS_FOR_THE_BASE = {"module": "PATH=ID", "perf-map": "FILE", "jitdump": "FILE"}


class _Input(NamedTuple):
    """A profile, with what the flags say about it."""

    source: str
    given: dict[str, str]
    kallsyms: str | None
    jit_files: JitFiles
    is_base: bool = False

    @property
    def name(self) -> str:
        return "standard input" if self.source == "-" else self.source

    @property
    def file(self) -> str:
        is_directory = self.source not in ("", "-") and os.path.isfile(f"{self.source}/data")
        return os.path.join(self.source, "data") if is_directory else self.source

    @property
    def directory(self) -> Path | None:
        return Path(self.file).parent if Path(self.file).name == "data" else None


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("file", metavar="FILE", help="the profile; - is stdin")
    add("-o", "--output", metavar="OUT", default="-", help="where to write (default: stdout)")
    add(
        "--format",
        choices=get_args(Format),
        help="the output format (default: by OUT's suffix, or top for stdout)",
    )
    add("--show-modules", action="store_true", help="label frames as `function [module]`")
    add("--event", metavar="NAME", help="perf's event, or pprof's sample type, if it has several")
    add(
        "--weight",
        choices=get_args(Weight),
        help="what is added up (default: period for top and svg if periods differ, else samples)",
    )
    add(
        "--kallsyms",
        metavar="FILE",
        help="a copy of /proc/kallsyms from the boot that was recorded",
    )
    add(
        "--perf-map",
        action="append",
        default=[],
        metavar="FILE",
        help="a JIT's perf-PID.map (default: those beside FILE, or in /tmp)",
    )
    add(
        "--jitdump",
        action="append",
        default=[],
        metavar="FILE",
        help="a JIT's jit-PID.dump (default: where it was recorded, or beside FILE)",
    )
    add_trace_arguments(parser)
    add = parser.add_argument_group("comparing two profiles").add_argument
    add("--base", metavar="OLD", help="show how each function's share changed since this profile")
    add("--base-event", metavar="NAME", help="OLD's event (default: that of --event)")
    add("--base-kallsyms", metavar="FILE", help="as --kallsyms, for OLD")
    for flag, value in _LISTS_FOR_THE_BASE.items():
        text = f"as --{flag}, for OLD"
        add(f"--base-{flag}", action="append", default=[], metavar=value, help=text)


@contextlib.contextmanager
def _collecting_seldom() -> Iterator[None]:
    """Nearly all objects that last are stacks and names, which the collector searches in vain."""
    usual = gc.get_threshold()
    gc.set_threshold(50_000)
    try:
        yield
    finally:
        gc.set_threshold(*usual)


@_collecting_seldom()
def run(arguments: argparse.Namespace, settings: Settings) -> int:
    source, output = arguments.file, arguments.output
    jit_files = JitFiles(arguments.perf_map, arguments.jitdump, _beside(source))
    new = _Input(source, given_modules(arguments), arguments.kallsyms, jit_files)
    old = _base_input(arguments)
    options = Options(
        arguments.format or _format_of(output),
        arguments.event,
        arguments.show_modules,
        _title(new, old),
        settings.limits.max_file_size,
        arguments.weight,
    )
    _check_files(new.file, output, options.format)
    base, base_notes = None, []
    if old:
        _check_files(old.file, output, options.format)
        of_base = dataclasses.replace(options, event=arguments.base_event or options.event)
        with _reading(old, settings) as (stream, resolver):
            base = load_base(stream, resolver, of_base, old.directory)
        base_notes = [f"base: {with_base_flags(note)}" for note in old.jit_files.notes()]
    with _reading(new, settings) as (stream, resolver):
        converted = convert(stream, resolver, options, new.directory, base)
    try:
        _write(output, converted.output)
    except BrokenPipeError:  # after `| head` has left, the summary is still wanted
        discard_stdout()
    except OSError as error:
        raise Error(f"{output}: {os_cause(error)}") from None
    report_lines([*converted.notes, *base_notes, *jit_files.notes()])
    report(resolver.finder, converted.coverage)
    return 0


def _base_input(arguments: argparse.Namespace) -> _Input | None:
    if arguments.base is None:
        for flag in ("event", "kallsyms", *_LISTS_FOR_THE_BASE):
            if getattr(arguments, f"base_{flag.replace('-', '_')}"):
                raise UsageError(f"--base-{flag} needs --base")
        return None
    if not arguments.base:
        raise UsageError("--base must not be empty")
    if arguments.base == arguments.file == "-":
        raise UsageError("only one of the two profiles can come from standard input")
    try:
        given = parse_given_builds(arguments.base_module, "--base-module")
    except RequestError as error:
        raise UsageError(str(error)) from None
    jit_files = JitFiles(arguments.base_perf_map, arguments.base_jitdump, _beside(arguments.base))
    return _Input(arguments.base, given, arguments.base_kallsyms, jit_files, is_base=True)


def _beside(source: str) -> list[Path]:
    return [] if source == "-" else [Path(source).parent]


def _title(new: _Input, old: _Input | None) -> str:
    if old is None:
        return "Flame graph" if new.source == "-" else Path(new.source).name
    names = Path(new.name).name, Path(old.name).name
    return " against ".join(names if names[0] != names[1] else (new.name, old.name))


@contextlib.contextmanager
def _reading(
    profile: _Input, settings: Settings
) -> Iterator[tuple[io.BufferedIOBase, ProfileResolver]]:
    """Opens a profile, and puts its name into the errors that its content causes."""
    kallsyms = read_kallsyms_file(profile.kallsyms) if profile.kallsyms else None
    reworded = with_base_flags if profile.is_base else str
    try:
        with (
            _opened(profile.file) as stream,
            open_finder(settings, profile.given, stream.fileno()) as (symbolizer, finder),
        ):
            try:
                yield stream, ProfileResolver(symbolizer, finder, kallsyms, profile.jit_files)
            except MalformedError as error:
                raise MalformedError(f"{profile.name}: {error}") from None
            except ChoiceError as error:
                raise UsageError(f"{profile.name}: {error}") from None
    except UsageError as error:
        raise UsageError(reworded(str(error))) from None


def _format_of(output: str) -> Format:
    if output == "-":
        return "top"
    for suffix, chosen in _FORMATS.items():
        if output.lower().endswith(suffix):
            return chosen
    raise UsageError(f"OUT must end in one of {', '.join(_FORMATS)}, or else give --format")


def _check_files(source: str, output: str, chosen: Format) -> None:
    if "" in (source, output):
        raise UsageError("FILE and OUT must not be empty")
    if source == "-" and sys.stdin.isatty():
        raise UsageError("standard input is a terminal: pipe a profile in, or give a FILE")
    if output == "-" and chosen == "pprof" and sys.stdout.isatty():
        raise UsageError("pprof is not text: redirect standard output, or give -o OUT")
    if "-" not in (source, output) and os.path.exists(output) and os.path.samefile(source, output):
        raise UsageError(f"-o would overwrite {source}")


@contextlib.contextmanager
def _opened(source: str) -> Iterator[io.BufferedIOBase]:
    with open(0 if source == "-" else source, "rb", 1 << 20, closefd=source != "-") as file:
        assert isinstance(file, io.BufferedIOBase)
        if file.seekable() and not file.tell():
            yield file
            return
        with tempfile.TemporaryFile(buffering=1 << 20) as copy:
            shutil.copyfileobj(file, copy)
            copy.seek(0)
            yield cast(io.BufferedIOBase, copy)


def _write(output: str, parts: Iterable[bytes]) -> None:
    """Writes a file under another name and then renames it, so that it is never seen in part."""
    if output == "-":
        sys.stdout.buffer.writelines(parts)
        sys.stdout.buffer.flush()
    elif output == "/dev/stdout" or (os.path.exists(output) and not os.path.isfile(output)):
        with open(output, "wb") as device:
            device.writelines(parts)
    else:
        target = Path(os.path.realpath(output))
        partial = target.with_name(f".symserver-{os.urandom(8).hex()}")
        try:
            with partial.open("xb", 1 << 18) as file:
                if target.is_file():
                    shutil.copymode(target, partial)
                file.writelines(parts)
            partial.replace(target)
        finally:
            partial.unlink(missing_ok=True)
