"""The worker's job for `POST /unwind`. It is apart from the route, which is slow to import."""

import msgspec

from symserver.client.in_worker import ParentSymbolizer
from symserver.unwind.requests import answer_unwind


def unwind_in_worker(body: bytes, max_addresses: int) -> bytes:
    return msgspec.json.encode(answer_unwind(ParentSymbolizer(), body, max_addresses))
