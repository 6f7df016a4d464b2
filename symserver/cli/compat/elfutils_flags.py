"""The command line of elfutils' debuginfod, read as GNU getopt reads it."""

import argparse
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from indexer.base.settings import integer
from symserver.cli.config import flag_help
from symserver.cli.console import UsageError
from symserver.settings import Settings


class Flag(NamedTuple):
    name: str
    letter: str = ""
    value: str = ""  # the name of its value in the help; empty if it takes none
    meaning: str = ""  # its help; empty if the flag has no effect in symserver
    lowest: int | None = None  # set only if the value is a number
    highest: int = 10**12


FLAGS = (
    Flag("scan-file-dir", "F", "", "scan loose ELF files"),
    Flag("scan-rpm-dir", "R", "", "scan .rpm files"),
    Flag("scan-deb-dir", "U", "", "scan .deb, .ddeb and .ipk files"),
    Flag("scan-archive", "Z", "EXT[=CMD]", "scan archives with this suffix; CMD is never run"),
    Flag("include", "I", "REGEX", "scan only the files whose path it matches"),
    Flag("exclude", "X", "REGEX", "leave out the files whose path it matches"),
    Flag("logical", "L", "", "follow links, and cross file systems"),
    Flag("max-depth", "M", "N", "go at most this many directories below a PATH", 0),
    Flag("rescan-time", "t", "SECONDS", flag_help("rescan_interval"), 0),
    Flag("concurrency", "c", "N", flag_help("workers"), 0, 1024),
    Flag("port", "p", "N", f"the port to listen on (default: {Settings().listen[1]})", 1, 65535),
    Flag("listen-address", "", "ADDRESS", "the IP address to listen on (default: every interface)"),
    Flag("database", "d", "FILE", "the store is the directory FILE.symserver"),
    Flag("passive", "", "", "serve the store, and neither scan nor delete builds"),
    Flag("disable-source-scan", "", "", "keep no source files"),
    Flag("forwarded-ttl-limit", "", "N", flag_help("max_forwards"), 0),
    Flag("metadata-maxtime", "", "SECONDS", flag_help("metadata_timeout"), 0),
    Flag("cors", "", "", flag_help("cors")),
    Flag("home-redirect", "h", "URL", flag_help("home_redirect")),
    Flag("home-html", "H", "FILE", flag_help("home_html")),
    Flag("version", "V", "", "print the version and exit"),
    Flag("verbose", "v"),
    Flag("groom-time", "g", "SECONDS"),
    Flag("regex-groom", "r"),
    Flag("maxigroom", "G"),
    Flag("connection-pool", "C"),
    Flag("ddl", "D", "SQL"),
    Flag("scan-checkpoint", "", "N"),
    Flag("fdcache-mbs", "", "MB"),
    Flag("fdcache-fds", "", "N"),
    Flag("fdcache-mintmp", "", "PERCENT"),
    Flag("fdcache-prefetch", "", "N"),
    Flag("fdcache-prefetch-fds", "", "N"),
    Flag("fdcache-prefetch-mbs", "", "MB"),
    Flag("koji-sigcache"),
)
# The flags that every symserver command has.
_SHARED = (Flag("help", "?"), Flag("usage"), Flag("config", "", "FILE"), Flag("data", "", "DIR"))
_ALL = FLAGS + _SHARED
# This flag may have a value, but only in the same word: in `-C /srv`, /srv is a PATH.
_OPTIONAL_VALUE = "connection-pool"


def add_flags(parser: argparse.ArgumentParser) -> None:
    """Each value goes to `elfutils_NAME`, or --exclude would be taken for the setting."""
    parser.add_argument("-?", "--help", "--usage", action="help", help="show the help and exit")
    for flag in FLAGS:
        names = [f"-{flag.letter}"] * bool(flag.letter) + [f"--{flag.name}"]
        dest, meaning = _destination(flag), flag.meaning or "accepted, and has no effect"
        if not flag.value:
            parser.add_argument(*names, dest=dest, help=meaning, action="store_true", default=None)
            continue
        action = "append" if flag.name == "scan-archive" else "store"
        parser.add_argument(
            *names, dest=dest, help=meaning, action=action, metavar=flag.value, type=_reader(flag)
        )


def ignored_flags(arguments: argparse.Namespace) -> list[str]:
    given = (flag for flag in FLAGS if getattr(arguments, _destination(flag)) is not None)
    return [f"--{flag.name}" for flag in given if not flag.meaning]


def in_long_form(words: Sequence[str]) -> list[str]:
    """Rewrites flags as --name=value, since argparse misreads the likes of `-X -dbg`."""
    spelled = []
    rest = iter(words)
    for word in rest:
        if word == "--":
            spelled += [f"./{path}" if path.startswith("-") else path for path in rest]
        elif word.startswith("--"):
            name, equals, value = word[2:].partition("=")
            spelled.append(_spell(_by_name(name), value if equals else None, rest))
        elif word.startswith("-") and word != "-":
            spelled += _spell_letters(word[1:], rest)
        else:
            spelled.append(word)
    return spelled


def _spell_letters(letters: str, rest: Iterator[str]) -> Iterator[str]:
    for end, letter in enumerate(letters, 1):
        flag = next((flag for flag in _ALL if flag.letter == letter), None)
        if flag is None:
            raise UsageError(f"there is no flag -{letter}; --help lists the flags")
        if flag.value or flag.name == _OPTIONAL_VALUE:
            yield _spell(flag, letters[end:] or None, rest)
            return
        yield f"--{flag.name}"


def _spell(flag: Flag, value: str | None, rest: Iterator[str]) -> str:
    if not flag.value:
        if value is not None and flag.name != _OPTIONAL_VALUE:
            raise UsageError(f"--{flag.name} takes no value")
        return f"--{flag.name}"
    if value is None and (value := next(rest, None)) is None:
        raise UsageError(f"--{flag.name} needs a value: {flag.value}")
    if value == "--":  # argparse would drop it, even after an equals sign
        raise UsageError(f"--{flag.name} needs a value before --")
    return f"--{flag.name}={value}"


def _by_name(name: str) -> Flag:
    # elfutils' flags are tried before ours, so that --dat still means --database and not --data.
    found = (
        [flag for flag in _ALL if flag.name == name]
        or [flag for flag in FLAGS if flag.name.startswith(name)]
        or [flag for flag in _SHARED if flag.name.startswith(name)]
    )
    if not found:
        raise UsageError(f"there is no flag --{name}; --help lists the flags")
    if len(found) > 1:
        raise UsageError(f"--{name} could be {' or '.join(f'--{flag.name}' for flag in found)}")
    return found[0]


def _destination(flag: Flag) -> str:
    return "elfutils_" + flag.name.replace("-", "_")


def _reader(flag: Flag) -> Callable[[str], object]:
    def read(text: str) -> object:
        try:
            return text if flag.lowest is None else integer(flag.lowest, flag.highest)(text)
        except ValueError as error:
            raise argparse.ArgumentTypeError(f"must be {error}, not {text!r}") from None

    return read
