"""A build, or a part of it, as a file for other tools."""

import msgspec

REASONS_HEADER = "X-Symserver-Reasons"
HINT_HEADER = "X-Symserver-Hint"  # percent-encoded UTF-8


class Slice(msgspec.Struct, frozen=True):
    """An ELF file with the DWARF for some addresses.

    `reasons` is empty unless the file lacks something for one of the addresses. The reasons are
    the same words as in a `Result`, and `hint` says what to do about the first.
    """

    data: bytes
    revision: str
    reasons: tuple[str, ...] = ()
    hint: str | None = None
