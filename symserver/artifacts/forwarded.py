"""The X-Forwarded-For addresses of the current request, followed by the caller's own."""

from contextvars import ContextVar

# It is empty outside a server. Tasks inherit it, so a fetch that several requests share carries
# the addresses of the request that started it.
FORWARDED_FOR: ContextVar[tuple[str, ...]] = ContextVar("forwarded_for", default=())
