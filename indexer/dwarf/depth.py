"""The errors for chains that are too long or circular. A limit's error names its setting."""

from indexer.base.errors import LimitError, MalformedError


def too_deeply_nested(what: str, limit: int) -> LimitError:
    return LimitError(f"{what} are nested more than {limit} deep, which is max_inline_depth")


def too_many_references(offset: int, limit: int) -> LimitError:
    return LimitError(
        f"references lead to .debug_info at {offset:#x} through more than {limit} entries,"
        " which is max_reference_depth"
    )


def circular_references(offset: int) -> MalformedError:
    return MalformedError(f".debug_info: references circle at {offset:#x}")
