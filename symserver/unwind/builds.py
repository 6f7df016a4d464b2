"""Gets each build's call frame information once, and remembers the steps decoded from it."""

import functools
from collections import defaultdict

from indexer.arch.model import UnwindableArchitecture
from indexer.base.errors import LimitError, MalformedError, UpstreamError
from indexer.base.limits import Limits
from indexer.base.source import MemorySource
from indexer.dwarf.cfi.entries import Fde, FrameSection
from indexer.dwarf.cfi.rows import row_and_span
from indexer.elf.file import ElfFile
from indexer.tables.debug_file import DebugFile
from indexer.tables.unwinding import call_frames
from indexer.tables.unwinding.call_frames import CallFrameInfo, CallFrameTable
from indexer.tables.unwinding.call_frames_builder import collect
from symserver.process import file_layout
from symserver.process.model import ProcessModule, names_a_file
from symserver.unwind import steps
from symserver.unwind.clone import step_in_clone
from symserver.unwind.go import step_in_go
from symserver.unwind.known_code import step_in_routine, step_in_trampoline, unless_signal_frame
from symserver.unwind.walk import Step
from symserver.wire.crashes.segments import LinkedSegment
from symserver.wire.errors import RequestError
from symserver.wire.provider import SymbolProvider

# An ELF image may come from a damaged core, so the section sizes that it states need a limit.
_IMAGE_LIMITS = Limits(max_file_size=1 << 30)


class BuildSteps:
    def __init__(self, content: CallFrameInfo | str) -> None:
        """`content` is the build's call frame information, or a key of HINTS if it has none."""
        if not isinstance(content, str) and not content.has_executable:
            content = "malformed" if content.is_damaged else "needs_executable"
        self._table = content if isinstance(content, str) else CallFrameTable(content)
        self.has_table = not isinstance(content, str)
        stored = [] if isinstance(content, str) else content.segments
        segments = [LinkedSegment(each.offset, each.address, each.size) for each in stored]
        self.shifts = functools.cache(functools.partial(file_layout.shifts_to, segments))
        self._steps: dict[tuple[int, UnwindableArchitecture, int, bool], Step] = {}
        self._steps_by_row: dict[tuple[object, ...], Step] = {}
        self._spans = defaultdict[
            tuple[Fde, UnwindableArchitecture, int], list[tuple[range, Step]]
        ](list)

    def trampoline_at(self, file_offset: int, architecture: UnwindableArchitecture) -> Step | None:
        table = self._table
        if isinstance(table, str) or not table.known_code:
            return None
        if table.info.machine != architecture.machine:
            return None
        address = table.address_of(file_offset)
        return None if address is None else step_in_trampoline(table, address, architecture)

    def step_at(
        self,
        file_offset: int,
        architecture: UnwindableArchitecture,
        address_mask: int,
        is_return: bool,
    ) -> Step:
        key = (file_offset, architecture, address_mask, is_return)
        if key not in self._steps:
            try:
                self._steps[key] = self._decode(*key)
            except MalformedError:
                self._steps[key] = steps.stop("malformed")
        return self._steps[key]

    def _decode(
        self,
        file_offset: int,
        architecture: UnwindableArchitecture,
        address_mask: int,
        is_return: bool,
    ) -> Step:
        table = self._table
        if isinstance(table, str):
            # Most code keeps no frame pointer, so following one here would silently skip frames.
            return unless_signal_frame(steps.stop(table))
        info = table.info
        if (info.machine, info.word_size) != (architecture.machine, architecture.word_size):
            return steps.stop("wrong_architecture")
        if (address := table.address_of(file_offset)) is None:
            return steps.outside_code(architecture)
        if step := step_in_routine(table, address, architecture):
            return step
        if info.go and (step := step_in_go(info.go, address, is_return, architecture)):
            return step
        if (found := table.find(address)) is None:
            step = step_in_clone(table, address, architecture)
            return step or unless_signal_frame(steps.by_frame_pointer(address_mask))
        return self._by_rules(*found, address, architecture, address_mask)

    def _by_rules(
        self,
        section: FrameSection,
        fde: Fde,
        address: int,
        architecture: UnwindableArchitecture,
        address_mask: int,
    ) -> Step:
        """One row serves many addresses, and compilers lay out most functions' frames alike."""
        spans = self._spans[fde, architecture, address_mask]
        for span, step in spans:
            if address in span:
                return step
        row, span = row_and_span(section, fde, address, architecture.sp)
        key = (row.key(), fde.cie, architecture, address_mask)
        if key not in self._steps_by_row:
            self._steps_by_row[key] = steps.from_row(row, fde.cie, architecture, address_mask)
        spans.append((span, self._steps_by_row[key]))
        return self._steps_by_row[key]


class StepsByBuild:
    def __init__(self, symbolizer: SymbolProvider) -> None:
        self._symbolizer = symbolizer
        self._known: dict[str, BuildSteps] = {}
        self._found: dict[str, BuildSteps] = {}  # those that were fetched and have their tables
        self._unidentified = BuildSteps("no_build_id")

    def with_only_found_builds(self) -> "StepsByBuild":
        other = StepsByBuild(self._symbolizer)
        other._found, other._known = self._found, dict(self._found)
        return other

    def add_image(self, name: str, image: bytes) -> None:
        try:
            info = collect(DebugFile(ElfFile(MemorySource(image)), _IMAGE_LIMITS))
        except (MalformedError, LimitError):
            self._known[name] = BuildSteps("malformed")
        else:
            self._known[name] = BuildSteps(info)

    def of(self, module: ProcessModule) -> BuildSteps | None:
        """Returns None for code that no file backs, such as a JIT compiler's."""
        if build := self._known.get(module.build_id or "") or self._known.get(module.path):
            return build
        if module.build_id:
            self._symbolizer.note_path(module.build_id, module.path)
            build = self._known[module.build_id] = BuildSteps(self._fetch(module.build_id))
            if build.has_table:
                self._found[module.build_id] = build
            return build
        # perf names a JIT's memory after the file in which the JIT lists its functions.
        is_jit = module.kind == "jit" or module.path.startswith("/tmp/perf-")
        return self._unidentified if names_a_file(module.path) and not is_jit else None

    def _fetch(self, build_id: str) -> CallFrameInfo | str:
        """Raises if our own server fails, so that an outage never looks like a short stack."""
        try:
            blob = self._symbolizer.cfi(build_id)
            return "module_unavailable" if blob is None else call_frames.decode(blob)
        except (MalformedError, LimitError):
            return "malformed"
        except UpstreamError:
            return "upstream_failed"
        except RequestError as error:
            if error.code not in ("malformed", "too_large"):
                raise
            return "malformed"
