"""How a caller hears that its answer has to wait for a package."""

from collections.abc import Callable
from contextvars import ContextVar

# The logger on which the store's side and the client say, as INFO, that a package is being fetched.
FETCH_LOG = "symserver.fetching"
# A request with this header gets each such line in the same header of an interim response.
NOTICE_HEADER = "X-Symserver-Fetching"
# Is called with a line of text whenever the current request has to wait for a package.
FETCH_LISTENER: ContextVar[Callable[[str], None] | None] = ContextVar("listener", default=None)
