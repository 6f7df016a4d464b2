"""Refuses a request for symbols that would take far more memory than its size suggests."""

from symserver.wire.errors import RequestError
from symserver.wire.request import MOST_MODULES, Request

# A smaller body is cheap to decode, and the checks after decoding give a more exact message.
_WORTH_A_LOOK = 1 << 20
# Upper bounds for a valid request. An address has up to three fields, and a module has up to eight,
# of which two are objects.
_COMMAS_PER_ADDRESS, _COMMAS_PER_MODULE, _OBJECTS_PER_MODULE = 3, 100, 3


def check_undecoded(body: bytes, max_addresses: int) -> None:
    """Counts braces and commas, since three bytes of JSON can take a hundred once decoded."""
    if len(body) < _WORTH_A_LOOK:
        return
    _check_modules(body.count(b'"build_id"'))
    objects = body.count(b"{")
    commas = max_addresses + _COMMAS_PER_ADDRESS * objects + _COMMAS_PER_MODULE * MOST_MODULES
    has_too_many_commas = len(body) > commas and body.count(b",") > commas
    if objects > max_addresses + _OBJECTS_PER_MODULE * MOST_MODULES or has_too_many_commas:
        raise RequestError(
            f"the request has more items than max_addresses, {max_addresses}", "too_large"
        )


def check_decoded(request: Request, max_addresses: int) -> None:
    _check_modules(len(request.modules))
    if request.source_lines:
        addresses = sum(len(module.addresses) for module in request.modules)
        if (lines := addresses * (2 * request.source_lines + 1)) > max_addresses:
            raise RequestError(
                f"source_lines: the request asks for {lines} lines, each of which counts as an"
                f" address, and max_addresses is {max_addresses}",
                "too_large",
            )


def _check_modules(count: int) -> None:
    if count > MOST_MODULES:
        raise RequestError(
            f"modules: the request has {count}, and the limit is {MOST_MODULES}", "too_large"
        )
