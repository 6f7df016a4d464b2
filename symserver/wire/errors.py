"""Errors of a request as a whole. One bad module or address is a result, not an error."""

import msgspec

from indexer.base.errors import Error


class RequestError(Error):
    """The request is malformed or past a limit. `code` is stable; the message names the field."""

    def __init__(self, message: str, code: str = "invalid_request") -> None:
        super().__init__(message)
        self.code = code


def not_stored(build_id: str) -> RequestError:
    return RequestError(f"no file with build-id {build_id} is stored", "missing")


class ServerError(Error):
    """The server could not be reached, or did not answer as a symserver does."""


class ErrorDetail(msgspec.Struct, omit_defaults=True):
    code: str
    message: str
    retryable: bool = False


class ErrorBody(msgspec.Struct):
    error: ErrorDetail
