"""The addresses that the request in progress has passed through, the caller's last."""

from contextvars import ContextVar

# Empty outside a server. A task inherits it, so a shared fetch carries its first caller's.
FORWARDED_FOR: ContextVar[tuple[str, ...]] = ContextVar("forwarded_for", default=())
