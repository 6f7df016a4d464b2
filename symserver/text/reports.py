"""Divides the frames of a log into stacks, and the stacks into reports.

Where the text leaves doubt, a report is split rather than joined to the next one. A part of a
report is only thinner evidence, whereas two processes taken for one may have run different builds.
"""

import re
from dataclasses import dataclass, field

_LOG_PID = re.compile(r"\[(\d{1,10})\]: ")  # as syslog and the journal print it


@dataclass(eq=False, slots=True)
class Report:
    """One crash of one process. Its frames all refer to this one object."""

    # These are the ids that the text states, by module. They may be listed after the frames.
    build_ids: dict[str, str] = field(default_factory=dict)
    releases: dict[str, str] = field(default_factory=dict)  # the stated packages with versions
    load_addresses: dict[str, int] = field(default_factory=dict)


@dataclass(eq=False, slots=True)
class Stack:
    """One run of frames, innermost first. Its frames all refer to this one object."""

    report: Report = field(default_factory=Report)


class ReportTracker:
    """Follows the reports of one form, which tells it of headers, frames and other lines."""

    def __init__(self) -> None:
        self.report = Report()
        self.stack: Stack | None = None  # the one that the next frame would continue
        self._has_header = False
        self._has_frames = False
        self._number = -1
        self._log_pid: str | None = None

    def start_report(self, *, has_header: bool = True) -> None:
        """A report with a header may hold many stacks. Without one, each stack is a report."""
        self.report, self.stack = Report(), None
        self._has_header, self._has_frames = has_header, False

    def end_report(self) -> None:
        self.start_report(has_header=False)

    def end_stack(self) -> None:
        self.stack = None

    def repeat_frames(self) -> None:
        """The next frames repeat some of this report's, so they stay in it as another stack."""
        self.stack, self._has_header = None, True

    def interrupt(self, line: str) -> None:
        """Ends the stack at a line that is no frame, unless another process has logged it."""
        if self.stack and (self._log_pid is None or _log_pid(line) == self._log_pid):
            self.stack = None

    def note_number(self, number: int) -> None:
        """Ends the stack if the frames' numbers have started again."""
        if number <= self._number:
            self.stack = None
        self._number = number

    def declare(self, module: str, build_id: str) -> None:
        """Notes a stated build-id. Another id for the same module starts a new report."""
        if self.report.build_ids.get(module, build_id.lower()) != build_id.lower():
            self.start_report()
        self._has_header |= not self._has_frames
        self.report.build_ids[module] = build_id.lower()

    def declare_release(self, module: str, release: str) -> None:
        self._has_header |= not self._has_frames
        self.report.releases[module] = release

    def add_frame(
        self, prefix: str, number: int | None, module: str, load_address: int | None
    ) -> Stack:
        """Gives a frame its stack. `prefix` is what precedes the frame in its line."""
        pid = _log_pid(prefix)
        if self._has_frames and pid != self._log_pid and pid and self._log_pid:
            self.end_report()
        if number is not None:
            self.note_number(number)
        self._log_pid = pid
        if self.stack is None and self._has_frames and not self._has_header:
            self.end_report()
        if load_address is not None:
            self._note_load_address(module, load_address, is_numbered=number is not None)
        self.stack = self.stack or Stack(self.report)
        self._has_frames = True
        return self.stack

    def _note_load_address(self, module: str, address: int, *, is_numbered: bool) -> None:
        """A module that has moved shows that this is another process."""
        if self.report.load_addresses.setdefault(module, address) == address:
            return
        stack = self.stack
        self.end_report()
        self.report.load_addresses[module] = address
        if stack and is_numbered:  # its numbers show that the earlier frames belong with this one
            self.stack, stack.report = stack, self.report


def _log_pid(text: str) -> str | None:
    match = _LOG_PID.search(text) if "]: " in text else None
    return match[1] if match else None
