"""Writing to the user. Names from files and binaries are escaped here, for every command."""

import functools
import os
import re
import sys
import time

from indexer.base.errors import Error
from indexer.base.text import printable

# The exit statuses by which a shell reports SIGINT and SIGPIPE.
INTERRUPTED, PIPE_CLOSED = 130, 141

# JSON leaves these unescaped, though they can steer a terminal: DEL, C1 controls, direction marks.
_RAW_IN_JSON = rb"\x7f|\xc2[\x80-\x9f]|\xe2\x80[\xa8-\xae]|\xe2\x81[\xa6-\xa9]"


class UsageError(Error):
    """The command line or the configuration is wrong. The exit status is 2."""


def say(line: str) -> None:
    print(printable(line))


def warn(message: str) -> None:
    print(f"symserver: {printable(message)}", file=sys.stderr)


warn_once = functools.cache(warn)


def json_text(value: object) -> bytes:
    import msgspec  # late, so that `claim_process` can be the first to import it

    text = msgspec.json.encode(value)
    if not text.isascii() or b"\x7f" in text:
        text = re.sub(_RAW_IN_JSON, lambda found: b"\\u%04x" % ord(found[0].decode()), text)
    return text


def say_json(value: object) -> None:
    sys.stdout.flush()
    sys.stdout.buffer.write(json_text(value) + b"\n")


def discard_stdout() -> None:
    """For after a broken pipe, of which Python would complain again when it exits."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def format_time(when: float) -> str:
    return time.strftime("%Y-%m-%d %H:%M:%S %Z", time.localtime(when))
