"""The builds that a request names for single reports, since one log may span several releases."""

from collections.abc import Iterator, Sequence

from indexer.base.text import path_text
from symserver.process.identification import BuildFinder
from symserver.process.judging import Identification
from symserver.text.frame_line import FrameLine
from symserver.text.reports import Report
from symserver.wire.crashes.traces import ReportChoice
from symserver.wire.provider import SymbolProvider


class ReportChoices:
    """A request refers to a report by the input line of its first frame."""

    def __init__(self, symbolizer: SymbolProvider, choices: Sequence[ReportChoice]) -> None:
        self._finders: dict[tuple[str, int], BuildFinder] = {}
        for choice in choices:
            given = {choice.module: choice.build.strip()}
            finder = BuildFinder(symbolizer, given, may_open_files=False)
            self._finders.update({(choice.module, line): finder for line in choice.reports})
        self._unused = dict.fromkeys(self._finders)
        self._first_lines: dict[Report, int] = {}
        self._notes: dict[str, None] = {}

    def read(self, lines: Sequence[FrameLine]) -> None:
        """Must be shown each batch of frames before `finder_for` is asked about their reports."""
        if self._finders:
            for line in lines:
                self._first_lines.setdefault(line.site.report, line.input_line)

    def finder_for(self, report: Report, path: str) -> BuildFinder | None:
        """Gives a finder that takes the named build, if one is named for this report's module."""
        if not self._finders:
            return None
        key = path, self._first_lines[report]
        self._unused.pop(key, None)
        return self._finders.get(key)

    def reconcile(self, path: str, build: Identification, stated: str | None) -> Identification:
        """A named build is used even in place of one that the text states, but as a guess."""
        if stated and build.build_ids not in ((), (stated,)):
            build = build.contradicted(f"it states build {stated}")
        self._notes[f"{path_text(path)}, in the reports that were named: {build.summary}"] = None
        return build

    def notes(self) -> Iterator[str]:
        for path, line in self._unused:
            yield f"{path}: no report that begins at line {line} has a module of that name"
        yield from self._notes
