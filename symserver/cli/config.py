"""Reads the settings. A flag beats a SYMSERVER_* variable, which beats the configuration file."""

import argparse
import os
import re
from collections.abc import Iterable
from typing import Any

from indexer.base.errors import os_cause
from indexer.base.settings import REGISTRY_PREFIX, boolean, path, paths
from indexer.base.text import detect_encoding
from symserver.cli.console import UsageError, warn
from symserver.settings import DECLARATIONS, Settings

_PREFIX = "SYMSERVER_"
# Colons separate the paths in a variable, and "$UNSET:/srv" has an empty one. An image's name has
# colons of its own, so it ends only where an absolute path or another image begins.
_LISTED_PATH = rf"{REGISTRY_PREFIX}.*?(?=:[/.~]|:{REGISTRY_PREFIX}|:?\Z)|[^:]+"
_REPOSITORY_LINE = r"\s*(deb|deb-src|rpm)\s|.*://"  # anything else names a file


def add_setting_flags(parser: argparse.ArgumentParser, *usages: str) -> None:
    """Adds flags that each set the setting of their name. A usage is like "--workers N".

    The flag for a list may be repeated, and may be in the singular, as --upstream is.
    """
    for usage in usages:
        flag, _, metavar = usage.partition(" ")
        name = flag.removeprefix("--").replace("-", "_")
        name = name if name in DECLARATIONS else re.sub("y$", "ie", name) + "s"
        text = flag_help(name)
        if DECLARATIONS[name].parse is boolean:
            parser.add_argument(flag, action="store_true", default=None, help=text)
        elif DECLARATIONS[name].default == []:
            text += "; may be repeated"
            parser.add_argument(flag, action="append", dest=name, metavar=metavar, help=text)
        else:
            parser.add_argument(flag, metavar=metavar, help=text)


def add_scan_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("paths", nargs="*", metavar="PATH", help=flag_help("paths"))
    add_setting_flags(parser, "--prepare", "--exclude REGEX", "--follow-symlinks")
    add_setting_flags(parser, "--source-root DIR", "--platform OS/ARCH", "--workers N")
    add_repository_arguments(parser)


def add_repository_arguments(parser: argparse.ArgumentParser) -> None:
    add_setting_flags(parser, "--repository LINE", "--prefetch PATTERN")


def flag_help(name: str) -> str:
    """A setting's help and default, in the style of argparse's own lines."""
    declared = DECLARATIONS[name]
    text = declared.help[0].lower() + declared.help[1:].removesuffix(".")
    has_default = type(declared.default) in (str, int)  # for a switch or a list it is obvious
    return f"{text} (default: {declared.default})" if has_default else text


def load_settings(arguments: argparse.Namespace) -> Settings:
    file = arguments.config or os.environ.get(f"{_PREFIX}CONFIG")
    chosen: dict[str, Any] = {}
    for layer in (
        settings_in_file(file) if file else {},
        _from_environment(),
        _from_flags(arguments),
    ):
        # A store that is named here, as by --data, also beats a server from a weaker layer.
        if layer.keys() & {"data", "catalog"} and "server" not in layer:
            chosen.pop("server", None)
        chosen |= layer
    if getattr(arguments, "repositories", None):
        if getattr(arguments, "server", None):
            raise UsageError("--repository is for a store: give it to the server instead")
        chosen.pop("server", None)
    return Settings().changed(**chosen)


def parse_setting(name: str, value: object, where: str) -> Any:
    try:
        return DECLARATIONS[name].parse(value)
    except ValueError as error:
        given = "" if DECLARATIONS[name].is_secret else f", not {value!r}"
        raise UsageError(f"{where} must be {error}{given}") from None


def _suggest(name: str, known: Iterable[str]) -> str:
    import difflib

    nearest = difflib.get_close_matches(name, list(known), n=1, cutoff=0.5)
    return f"did you mean {nearest[0]}?" if nearest else "config.example.toml lists the settings"


def _from_flags(arguments: argparse.Namespace) -> dict[str, Any]:
    given = {name: getattr(arguments, name, None) for name in DECLARATIONS}
    return {
        name: parse_setting(name, value, "--" + name.replace("_", "-"))
        for name, value in given.items()
        if value is not None and value != []
    }


def _from_environment() -> dict[str, Any]:
    names = {_PREFIX + name.upper(): name for name in DECLARATIONS}
    found = {}
    for variable, value in os.environ.items():
        if variable in names and value:
            name = names[variable]
            is_list = DECLARATIONS[name].parse is paths
            given = re.findall(_LISTED_PATH, value) if is_list else value
            found[name] = parse_setting(name, given, variable)
        elif variable.startswith(_PREFIX) and variable not in names:
            _warn_if_mistyped(variable, names)
    return found


def _warn_if_mistyped(variable: str, names: Iterable[str]) -> None:
    import difflib

    # Only near misses get a warning, since Kubernetes sets SYMSERVER_PORT and the like by itself.
    stems = [name.removeprefix(_PREFIX) for name in names]
    if nearest := difflib.get_close_matches(variable.removeprefix(_PREFIX), stems, 1, 0.75):
        warn(f"{variable} is not a setting; did you mean {_PREFIX}{nearest[0]}?")


def settings_in_file(file: str) -> dict[str, Any]:
    import tomllib

    try:
        with open(file, "rb") as stream:
            raw = stream.read()
        document = tomllib.loads(_as_toml_text(raw))
    except OSError as error:
        raise UsageError(f"{file}: {os_cause(error)}") from None
    except (tomllib.TOMLDecodeError, UnicodeError) as error:
        raise UsageError(f"{file} is not valid TOML: {error}") from None
    found = {}
    directory = os.path.dirname(os.path.abspath(file))
    for name, value in document.items():
        if isinstance(value, dict):
            raise UsageError(f"{file}: there is no table [{name}]; settings stand at the top")
        if name not in DECLARATIONS:
            raise UsageError(
                f"{file}: unknown setting {name}; {_suggest(name.lower(), DECLARATIONS)}"
            )
        found[name] = parse_setting(name, value, f"{file}: {name}")
        # Paths in a file are relative to the file: cron and systemd start in other directories.
        if DECLARATIONS[name].parse is path:
            found[name] = os.path.join(directory, found[name])
        elif DECLARATIONS[name].parse is paths:
            found[name] = tuple(
                each if each.startswith(REGISTRY_PREFIX) else os.path.join(directory, each)
                for each in found[name]
            )
        elif name == "repositories":
            found[name] = tuple(
                each if re.match(_REPOSITORY_LINE, each) else os.path.join(directory, path(each))
                for each in found[name]
            )
    return found


def _as_toml_text(raw: bytes) -> str:
    """Undoes what editors and web pages do to a file, where TOML would refuse it."""
    encoding = detect_encoding(raw)
    # A byte that is not UTF-8 is kept: it is harmless in a comment, and a path may really have it.
    text = raw.decode(encoding, "surrogateescape" if encoding.startswith("utf-8") else "strict")
    text = re.sub(r"\r+\n?", "\n", text).rstrip("\x1a\0")
    blanks = r"[ \t\xa0\udca0]*"  # with the no-break space, in Unicode and in Latin-1
    text = re.sub(rf"(?m)^{blanks}|{blanks}$", "", text)
    return re.sub(rf"(?m)^(\w+){blanks}={blanks}", r"\1 = ", text)
