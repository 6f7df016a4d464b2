"""The one exception family. Each message is written for the user and names the cause."""


class Error(Exception):
    """Base of every error that symserver raises on purpose."""


class MalformedError(Error):
    """Input bytes break their format. Reading the same bytes again will fail again."""


class LimitError(Error):
    """An input is larger or deeper than a configured limit, which the message names."""


class StoreError(Error):
    """The store could not be read or written. The input is not at fault."""


class UnavailableError(StoreError):
    """The database or the bucket cannot be used just now. What was asked for may still exist."""


class DamagedError(StoreError):
    """Stored bytes are missing or no longer match their checksum."""


class UpstreamError(Error):
    """An upstream server could not say whether it has a file. That is not the same as a miss."""


class WorkerError(Error):
    """A worker process died, or hit a bug, while it ran a job."""


class WorkerLostError(WorkerError):
    """A worker process died, or was stopped, before it finished its job."""


class JobTimeoutError(WorkerLostError):
    """A job ran out of time, and its worker was stopped."""


def store_write_error(error: OSError) -> StoreError:
    return StoreError(f"cannot write to the store: {os_cause(error)}")


def os_cause(error: OSError) -> str:
    """The system's own words for `error`, without Python's errno prefix."""
    return error.strerror or str(error)
