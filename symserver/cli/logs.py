"""Shows what the code logs. A command that only asks a server does without `logging`."""

import functools
import logging

from indexer.base.text import printable
from symserver.cli.console import warn_once
from symserver.wire.notices import FETCH_LOG


class _Formatter(logging.Formatter):
    def formatMessage(self, record: logging.LogRecord) -> str:
        return printable(super().formatMessage(record))

    def format(self, record: logging.LogRecord) -> str:
        # A traceback may quote a file's name. Its lines are indented, so none can forge an entry.
        return "\n  ".join(map(printable, super().format(record).split("\n")))


class _Notices(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        warn_once(record.getMessage())


@functools.cache
def show_fetches() -> None:
    """Tells the user on stderr whenever an answer has to wait for a package."""
    logger = logging.getLogger(FETCH_LOG)
    logger.setLevel(logging.INFO)
    logger.addHandler(_Notices())


def start_logging(level: int) -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(_Formatter("%(asctime)s %(levelname)s %(message)s", "%Y-%m-%dT%H:%M:%S%z"))
    logging.basicConfig(level=level, handlers=[handler])
