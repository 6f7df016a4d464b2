"""What the main process and an extra one say to each other, besides `MovedConnection`."""

from typing import NamedTuple

from symserver.server.answering.load import LoopLoad
from symserver.web.metrics.processes import Tally


class ErrorPipe:
    """Comes with the socket that is to be the extra process's stderr."""


class Balance(NamedTuple):
    """Asks for a `ProcessReport` with the load."""

    fair_share: int  # a saturated process gives up the clients that it has beyond these


class CatchUp:
    """Asks for a `ProcessReport`, once the process has heard of all changes to the catalog."""


class MakeRoom(NamedTuple):
    connections: int  # how many idle ones to close


class Stop:
    """Asks the process to finish its requests, say `Drained`, and exit."""


class Started(NamedTuple):
    pid: int


class ProcessReport(NamedTuple):
    tally: Tally
    connections: int
    load: LoopLoad | None  # None in the answer to `CatchUp`


class Signalled(NamedTuple):
    number: int


class Drained:
    """The process will give no more connections back, though it may still be relaying some."""
