"""The source files that a build's line tables name."""

import contextlib

from indexer.base.errors import MalformedError
from indexer.base.spans import SpanBuilder
from indexer.base.text import to_text
from indexer.dwarf.files import normalise
from indexer.dwarf.info import DebugInfo
from indexer.dwarf.lines import LineTable


def source_key(path: bytes) -> str:
    """Makes a source's path absolute and normalised, as it is when stored and when looked up."""
    return to_text(normalise(b"/" + path))


def read_source_names(info: DebugInfo) -> dict[bytes, bytes]:
    """Maps each path, which may be relative, to its MD5 or to b"". Damaged units are skipped."""
    names: dict[bytes, bytes] = {}
    with contextlib.suppress(MalformedError):
        for offset in info.offsets:
            with contextlib.suppress(MalformedError):
                unit = info.open_unit(offset)
                if unit.line_offset is None or unit.lacks_directory():
                    continue
                lines = LineTable(SpanBuilder().build())
                lines.read_header(unit)
                for number in range(lines.files.count()):
                    path = lines.files.path(number)
                    if path and not path.startswith(b"<") and not names.get(path):
                        names[path] = lines.files.md5(number)
    return names
