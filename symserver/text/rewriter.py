"""Rewrites the lines that hold frames, and leaves every other as it is."""

import io
from collections.abc import Iterable, Sequence

from indexer.base.errors import MalformedError
from indexer.base.text import path_text
from symserver.process.identification import BuildFinder
from symserver.process.maps import parse_maps
from symserver.process.model import ProcessMapping
from symserver.text import colours
from symserver.text.forms import FORMS
from symserver.text.forms.systemtap import spell_as_systemtap
from symserver.text.resolver import SIGNAL_GUESSED, FrameLine, TextResolver
from symserver.wire.provider import SymbolProvider
from symserver.wire.traces import Trace, TraceLine, TraceOptions

# A frame's line is repeated for each inlined call, so longer ones could flood the output.
_LONGEST_FRAME_LINE = 1 << 16


def split_lines(text: str) -> list[str]:
    """Splits only at CR and LF, whereas `splitlines` also splits at form feeds and the like."""
    return io.StringIO(text, newline="").readlines()


def read_maps(lines: Iterable[str], name: str) -> list[ProcessMapping]:
    entries = parse_maps(map(colours.plain, lines))
    if not entries:
        raise MalformedError(f"{name}: no line is like those of /proc/PID/maps")
    return entries


class Rewriter:
    """Rewrites one input, which it is given in batches of lines that still have their ends."""

    def __init__(
        self,
        symbolizer: SymbolProvider,
        finder: BuildFinder,
        maps: Sequence[ProcessMapping],
        options: TraceOptions,
    ) -> None:
        self._resolver = TextResolver(symbolizer, finder, options.source_lines)
        self.coverage = self._resolver.coverage
        self._finder = finder
        self._style = options.style
        self._forms = [form(maps) for form in FORMS]
        self._lines_read = 0
        self._has_gap = False
        self._line_end = "\n"

    def rewrite(self, lines: Sequence[str]) -> tuple[str, list[TraceLine]]:
        first = self._lines_read + 1
        frame_lines = [frame_line for line in lines if (frame_line := self._read(line))]
        answers = self._resolver.resolve(frame_lines)
        written = list(lines)
        for frame_line, answer in zip(frame_lines, answers, strict=True):
            if any(frame.function or frame.file for frame in answer.frames):
                index = frame_line.input_line - first
                written[index] = self._spell(lines[index], frame_line, answer)
        return "".join(written), answers

    def summary(self) -> list[str]:
        return [*self._finder.notes(), *self.coverage.lines()]

    def as_json(self, lines: Sequence[str]) -> Trace:
        text, answers = self.rewrite(lines)
        return Trace(path_text(text), answers, self.summary())

    def _read(self, line: str) -> FrameLine | None:
        self._lines_read += 1
        if len(line) > _LONGEST_FRAME_LINE:
            return None
        text = colours.plain(line.rstrip("\r\n"))
        # Every form sees every line, because a line that holds none of its frames may end a stack.
        sites = [(form, form.read(text)) for form in self._forms]
        for form, site in sites:
            if site:
                follows_gap, self._has_gap = self._has_gap, False
                return FrameLine(self._lines_read, form, site, follows_gap)
        self._has_gap |= "0x" in text.lower() or "(nil)" in text
        return None

    def _spell(self, line: str, frame_line: FrameLine, answer: TraceLine) -> str:
        body = line.rstrip("\r\n")
        end = line[len(body) :]
        self._line_end = end or self._line_end
        site = frame_line.site
        if self._style == "systemtap":
            frames = spell_as_systemtap(answer)
        else:
            frames = frame_line.form.spell(colours.plain(body)[slice(*site.span)], site, answer)
        if SIGNAL_GUESSED in answer.reasons:
            frames[-1] += f" [{SIGNAL_GUESSED}]"
        before, after = colours.around(body, site.span)
        return self._line_end.join(before + frame + after for frame in frames) + end
