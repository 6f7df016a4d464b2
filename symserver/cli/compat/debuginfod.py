"""The server, started with the flags of elfutils' debuginfod, and with DEBUGINFOD_URLS as its
upstreams. Like that one, it listens on every interface unless told otherwise."""

import argparse
import contextlib
import ipaddress
import logging
import os
import re
import signal
import tempfile
import threading
from importlib.metadata import version
from urllib.parse import unquote, urlsplit

from msgspec.structs import replace

from indexer.elf.file import MAGIC as ELF_MAGIC
from indexer.inputs.tree import walk
from indexer.packages.compression import find_compression
from indexer.packages.formats import find_archive, is_archive_name
from indexer.packages.stream import HEAD_SIZE
from symserver.cli.compat.elfutils_flags import add_flags, ignored_flags, in_long_form
from symserver.cli.compat.elfutils_upstreams import with_environment
from symserver.cli.compat.posix_regex import compile_posix
from symserver.cli.config import settings_in_file
from symserver.cli.console import UsageError, say, warn
from symserver.cli.logs import start_logging
from symserver.server.lifecycle import serve
from symserver.settings import Settings

rewrite_arguments = in_long_form

_READABLE = "deb, rpm, tar and zip, plain or compressed with gzip, bzip2, lzma, xz or zstd"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("paths", nargs="*", metavar="PATH", help="a file, package or directory")
    add_flags(parser)


def run(arguments: argparse.Namespace, settings: Settings) -> int:
    if arguments.elfutils_version:
        say(f"symserver {version('symserver')} (debuginfod)")
        return 0
    for number in (signal.SIGUSR1, signal.SIGUSR2):  # they must not kill a starting server
        signal.signal(number, lambda *_: None)
    settings = _apply(arguments, settings)
    if ignored := ignored_flags(arguments):
        warn(f"these flags have no effect here: {', '.join(ignored)}")
    _explain_archives(arguments.elfutils_scan_archive or [], settings)
    with contextlib.ExitStack() as stack:
        store = _store_directory(arguments, settings)
        store = store or stack.enter_context(tempfile.TemporaryDirectory(prefix="symserver-"))
        start_logging(logging.INFO)
        serve(settings.changed(data=store))
    return 0


def _apply(flags: argparse.Namespace, settings: Settings) -> Settings:
    """A flag beats a setting, which beats elfutils' default."""
    settings = _apply_scan_flags(flags, settings)
    scan, paths = settings.scan, settings.paths
    if flags.elfutils_passive:
        if flags.paths:
            raise UsageError("--passive scans nothing, so it takes no PATH")
        paths = ()
    elif paths and not scan.loose_files and not scan.package_suffixes:
        warn("without -F, -R, -U or -Z nothing is scanned")
        paths = ()
    host, port = settings.listen if _is_set("listen", flags) else ("", settings.listen[1])
    if (address := flags.elfutils_listen_address) is not None:
        try:
            host = str(ipaddress.ip_address(address))
        except ValueError:
            raise UsageError(f"--listen-address must be an IP address, not {address!r}") from None
    return _with_given(
        with_environment(settings),
        paths=paths,
        listen=(host, flags.elfutils_port or port),
        rescan_interval=flags.elfutils_rescan_time,
        workers=flags.elfutils_concurrency,
        gc_interval=0 if flags.elfutils_passive else None,
        max_forwards=flags.elfutils_forwarded_ttl_limit,
        cors=flags.elfutils_cors,
        access_log=None if _is_set("access_log", flags) else "text",
        metadata_timeout=flags.elfutils_metadata_maxtime,
        home_redirect=flags.elfutils_home_redirect,
        home_html=flags.elfutils_home_html,
    )


def _with_given(settings: Settings, **values: object) -> Settings:
    """Skips each value that is None, which stands for a flag that was not given."""
    return settings.changed(**{name: value for name, value in values.items() if value is not None})


def _is_set(name: str, flags: argparse.Namespace) -> bool:
    file = flags.config or os.environ.get("SYMSERVER_CONFIG")
    return bool(
        os.environ.get(f"SYMSERVER_{name.upper()}") or (file and name in settings_in_file(file))
    )


def _apply_scan_flags(flags: argparse.Namespace, settings: Settings) -> Settings:
    suffixes = [rule.partition("=")[0] for rule in flags.elfutils_scan_archive or ()]
    if "" in suffixes:
        raise UsageError("-Z needs a suffix, as in -Z .tar.zst")
    suffixes += [".rpm"] if flags.elfutils_scan_rpm_dir else []
    suffixes += [".deb", ".ddeb", ".ipk"] if flags.elfutils_scan_deb_dir else []
    follows = bool(flags.elfutils_logical or settings.scan.follow_symlinks)
    return _with_given(
        settings,
        loose_files=bool(flags.elfutils_scan_file_dir),
        package_suffixes=tuple(suffixes),
        only_paths=_pattern("-I", flags.elfutils_include),
        skip_paths=_pattern("-X", flags.elfutils_exclude),
        follow_symlinks=follows,
        one_file_system=not follows and not _names_inner_mount(settings.paths),
        max_depth=flags.elfutils_max_depth,
        index_sources=False if flags.elfutils_disable_source_scan else None,
    )


def _names_inner_mount(paths: tuple[str, ...]) -> bool:
    """Whether a PATH is a mount inside another PATH, whose scan must then cross file systems."""
    devices = {}
    for path in paths:
        with contextlib.suppress(OSError):  # the scan reports it
            devices[os.path.join(os.path.realpath(path), "")] = os.stat(path).st_dev
    return len(set(devices.values())) > 1 and any(
        inner.startswith(outer) and devices[inner] != devices[outer]
        for inner in devices
        for outer in devices
    )


def _pattern(flag: str, text: str | None) -> re.Pattern[str] | None:
    try:
        return None if text is None else compile_posix(text)
    except (re.error, OverflowError) as error:
        raise UsageError(f"{flag} must be a regular expression ({error}), not {text!r}") from None


def _store_directory(flags: argparse.Namespace, settings: Settings) -> str | None:
    """A directory beside elfutils' database, or None for a store that lasts only this run."""
    database: str | None = flags.elfutils_database
    if flags.data or (database is None and settings.data):
        return settings.data
    if database is None:
        database = os.path.expanduser("~/.debuginfod.sqlite")
    if database.startswith("file:"):  # SQLite takes a URI too
        database = "" if "mode=memory" in database else unquote(urlsplit(database).path)
    return None if database in ("", ":memory:") else database.rstrip("/") + ".symserver"


def _explain_archives(rules: list[str], settings: Settings) -> None:
    parts = [rule.partition("=") for rule in rules]
    if commanded := [suffix for suffix, _, command in parts if command]:
        warn(f"-Z runs no command: {', '.join(commanded)} files are read natively")
    # Only unknown suffixes need a look: the scan reports unreadable files that have known ones.
    if unusual := tuple(suffix for suffix, _, _ in parts if not is_archive_name(f"x{suffix}")):
        threading.Thread(target=_report_unreadable, args=(unusual, settings), daemon=True).start()


def _report_unreadable(suffixes: tuple[str, ...], settings: Settings) -> None:
    """Warns of the first file of each suffix that is in a format we cannot read."""
    options = replace(settings.scan, loose_files=False, package_suffixes=suffixes)
    unreported = set(suffixes)
    for root in filter(os.path.exists, settings.paths):
        listings = walk(root, options, store_directory=os.devnull)
        with contextlib.suppress(OSError):  # the scan reports it
            for path in (file.path for listing in listings for file in listing.files):
                suffix = next(filter(path.endswith, unreported), None)
                if suffix and _is_foreign(path):
                    unreported.remove(suffix)
                    warn(
                        f"-Z {suffix}: cannot read {path} or its like; symserver reads {_READABLE}"
                    )


def _is_foreign(path: str) -> bool:
    with open(path, "rb", opener=lambda name, flags: os.open(name, flags | os.O_NONBLOCK)) as file:
        head = file.read(HEAD_SIZE) or b""
    return not (head.startswith(ELF_MAGIC) or find_archive(head, path) or find_compression(head))
