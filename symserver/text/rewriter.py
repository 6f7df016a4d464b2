"""Rewrites the lines that hold frames, and leaves every other as it is."""

import functools
import io
from collections import defaultdict
from collections.abc import Iterable, Sequence

from indexer.base.errors import MalformedError
from indexer.base.text import path_text
from symserver.process.identification import BuildFinder
from symserver.process.maps import parse_maps
from symserver.process.model import ProcessMapping
from symserver.text import colours
from symserver.text.forms import FrameReader
from symserver.text.forms.systemtap import spell_as_systemtap
from symserver.text.frame_line import FrameLine
from symserver.text.groups import Grouper, spell_groups
from symserver.text.leftovers import Leftovers
from symserver.text.lookups import FrameLookups
from symserver.text.named_frames import find_named_frame
from symserver.text.overview import TraceOverview
from symserver.text.quoting import Edit, Passage, apply_edits
from symserver.text.records import RecordReader
from symserver.text.report_choices import ReportChoices
from symserver.text.resolver import MARKS, TextResolver
from symserver.wire.crashes.traces import CrashGroup, ReportChoice, Trace, TraceLine, TraceOptions
from symserver.wire.provider import SymbolProvider

# A frame's line is repeated for each inlined call, so longer ones could flood the output.
_LONGEST_FRAME_LINE = 1 << 16
_PROBES_KEPT = 256  # most fields of a record are the same in the next one
_MOST_FRAMES_HELD = 50_000

# The index of a frame's line, and its passage. A form's usual line is whole, and needs none.
_Place = tuple[int, Passage | None]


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
        program: str = "",
        *,
        is_file: bool = False,
        choices: Sequence[ReportChoice] = (),
    ) -> None:
        """Unless the input `is_file`, it may be a log that is followed for days."""
        lookups = FrameLookups(symbolizer, options.source_lines, keeps_answers=is_file)
        self._choices = ReportChoices(symbolizer, choices)
        self._resolver = TextResolver(symbolizer, finder, lookups, program, self._choices)
        self.coverage = self._resolver.coverage
        self._symbolizer = symbolizer
        self._finder = finder
        self._is_file = is_file
        self._style = options.style
        self._max_lines = options.max_lines
        self._reader = FrameReader(maps)
        # Forms remember what they have read, so others are asked about text that may be skipped.
        self._probe = FrameReader([])
        self._records = RecordReader(functools.lru_cache(_PROBES_KEPT)(self._holds_frame))
        self._leftovers = Leftovers()
        self._grouper = Grouper(self._reader.forms) if options.group else None
        self._held: list[FrameLine] = []
        self._lines_read = 0
        self._is_mid_line = False
        self._has_gap = False
        self._line_end = "\n"

    def rewrite(self, lines: Sequence[str]) -> tuple[str, list[TraceLine]]:
        places, frame_lines = self._find_frames(lines)
        answers = self._resolve(frame_lines)
        return self._write(lines, zip(places, frame_lines, answers, strict=True)), answers

    def text_of(self, lines: Sequence[str]) -> str:
        """Like `rewrite`, but quicker, since each answer is dropped as soon as it is written."""
        places, frame_lines = self._find_frames(lines)
        answers = self._resolver.resolve(frame_lines)
        return self._write(lines, zip(places, frame_lines, answers, strict=True))

    def count_crashes(self, lines: Sequence[str]) -> None:
        """Like `rewrite`, for a caller that wants only the `groups`."""
        held = self._held + self._find_frames(lines)[1]
        # The last report may go on in the next batch, and its builds are judged by all of it.
        end = len(held)
        if held:
            end = next(
                at for at, line in enumerate(held) if line.site.report is held[-1].site.report
            )
        if len(held) - end > _MOST_FRAMES_HELD:
            end = len(held)
        self._held = held[end:]
        self._resolve(held[:end])

    def groups(self) -> list[CrashGroup]:
        """Ends the input."""
        assert self._grouper
        held, self._held = self._held, []
        self._resolve(held)
        return self._grouper.finish()

    def notes(self) -> list[str]:
        """Says what was not read as a frame."""
        return list(self._leftovers.notes())

    def summary(self) -> list[str]:
        builds = *self._choices.notes(), *self._finder.notes()
        return [*self.notes(), *builds, *self.coverage.lines()]

    def as_json(self, lines: Sequence[str]) -> Trace:
        """The lines must be the whole input."""
        overview = self._resolver.overview = TraceOverview()
        text, answers = self.rewrite(lines)
        groups = self.groups() if self._grouper else None
        overview.counts.unread_lines = self._leftovers.count
        return Trace(
            text=path_text(text),
            lines=answers[: self._max_lines],
            summary=self.summary(),
            counts=overview.counts,
            modules=overview.outcomes.modules(self._symbolizer, self._finder),
            unplaced=list(overview.unplaced),
            groups=groups,
            grouped_text=None if groups is None else spell_groups(groups),
        )

    def _resolve(self, frame_lines: Sequence[FrameLine]) -> list[TraceLine]:
        answers = list(self._resolver.resolve(frame_lines))
        if self._grouper:
            self._grouper.add_answers(answers)
        return answers

    def _find_frames(self, lines: Sequence[str]) -> tuple[list[_Place], list[FrameLine]]:
        """Gives the frames, and where each of them stands."""
        places: list[_Place] = []
        frame_lines = []
        for index, line in enumerate(lines):
            self._lines_read += not self._is_mid_line
            self._is_mid_line = not line.endswith(("\n", "\r"))
            if usual := self._reader.read_usual(line):
                places.append((index, None))
                frame_lines.append(FrameLine(self._lines_read, usual[0], usual[1], False))
                if self._grouper:
                    self._grouper.read(self._lines_read, line, frame_lines[-1])
                continue
            for passage in self._records.passages(line):
                if frame_line := self._read(passage.text):
                    places.append((index, passage))
                    frame_lines.append(frame_line)
        return places, frame_lines

    def _holds_frame(self, line: str) -> bool:
        if len(line) > _LONGEST_FRAME_LINE:
            return False
        text = colours.plain(line)
        return bool(self._probe.read(text) or find_named_frame(text))

    def _read(self, text: str) -> FrameLine | None:
        number = self._lines_read
        if len(text) > _LONGEST_FRAME_LINE:
            self._leftovers.read(number, text)
            return None
        text, frame_line = colours.plain(text), None
        if found := self._reader.read(text):
            frame_line = FrameLine(number, found[0], found[1], self._has_gap)
            self._has_gap = False
        elif not self._has_gap:
            self._has_gap = "0x" in text.lower() or "(nil)" in text
        if (self._grouper and self._grouper.read(number, text, frame_line)) or frame_line:
            self._leftovers.has_frames = True
        else:
            self._leftovers.read(number, text)
        return frame_line

    def _write(
        self, lines: Sequence[str], frames: Iterable[tuple[_Place, FrameLine, TraceLine]]
    ) -> str:
        edits = defaultdict[int, list[Edit]](list)
        written = list(lines)
        for (index, passage), frame_line, answer in frames:
            if not _says_something(answer):
                continue
            if passage is None:
                written[index] = self._spell_usual(lines[index], frame_line, answer)
                continue
            text = self._spell(passage, frame_line, answer)
            if len(passage.text) + len(passage.end) == len(lines[index]) and not passage.within:
                written[index] = text + passage.end
            else:
                edits[index].append(passage.replaced_by(text))
        for index, changes in edits.items():
            written[index] = apply_edits(lines[index], changes)
        if not self._is_file:  # the next batch gets new answers, so these words are of no more use
            for form in self._reader.forms:
                for wording in form.wordings:
                    wording.forget()
        return "".join(written)

    def _spell(self, passage: Passage, frame_line: FrameLine, answer: TraceLine) -> str:
        body = passage.text
        if passage.within:
            end = passage.end or "\n"
        else:
            end = self._line_end = passage.end or self._line_end
        start, stop = span = frame_line.site.span
        frames = self._words(colours.plain(body)[start:stop], frame_line, answer)
        before, after = colours.around(body, span)
        return f"{before}{(after + end + before).join(frames)}{after}"

    def _spell_usual(self, line: str, frame_line: FrameLine, answer: TraceLine) -> str:
        self._line_end = "\n"
        start, stop = frame_line.site.span
        before, after = line[:start], line[stop:]
        frames = self._words(line[start:stop], frame_line, answer)
        return f"{before}{(after + before).join(frames)}{after}"

    def _words(self, text: str, frame_line: FrameLine, answer: TraceLine) -> list[str]:
        """Gives what replaces the frame's text, once for each call that is inlined there."""
        if self._style == "systemtap":
            frames = spell_as_systemtap(answer)
        else:
            frames = frame_line.form.spell(text, frame_line.site, answer)
        if answer.reasons:
            frames[-1] += "".join(f" [{mark}]" for mark in MARKS if mark in answer.reasons)
        return frames


def _says_something(answer: TraceLine) -> bool:
    frames = answer.frames
    return bool(frames and (frames[0].function or any(f.function or f.file for f in frames)))
