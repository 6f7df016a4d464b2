"""Writing to the user. Names from files and binaries are escaped here, for every command."""

import logging
import sys

import msgspec

from indexer.base.errors import Error
from indexer.base.text import printable


class UsageError(Error):
    """The command line or the configuration is wrong. The exit status is 2."""


def say(line: str) -> None:
    print(printable(line))


def warn(message: str) -> None:
    print(f"symserver: {printable(message)}", file=sys.stderr)


def say_json(value: object) -> None:
    sys.stdout.flush()
    sys.stdout.buffer.write(msgspec.json.encode(value) + b"\n")


def format_size(size: float) -> str:
    for unit in ("B", "KiB", "MiB", "GiB"):
        if size < 1024:
            return f"{size:.0f} B" if unit == "B" else f"{size:.1f} {unit}"
        size /= 1024
    return f"{size:.1f} TiB"


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


class _Formatter(logging.Formatter):
    def formatMessage(self, record: logging.LogRecord) -> str:
        return printable(super().formatMessage(record))


def start_logging(level: int) -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(_Formatter("%(asctime)s %(levelname)s %(message)s", "%Y-%m-%dT%H:%M:%S%z"))
    logging.basicConfig(level=level, handlers=[handler])
