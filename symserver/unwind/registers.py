"""Works out which registers surely hold each frame's own values, for reading its variables.

The walk itself uses any register that it has, since a wrong one soon leads to an address that is
not code. Nothing would show up a wrong variable, so this follows the same steps more strictly.
"""

import contextlib
from collections.abc import Mapping

from indexer.arch.model import signed
from indexer.base.errors import MalformedError
from indexer.dwarf.cfi.rows import Kind, Row, Rule
from symserver.unwind.stack import FrameRegisters, StopError
from symserver.unwind.steps import find_cfa, locate
from symserver.unwind.walk import Step, ThreadCursor


class _SureState:
    """What a call frame rule is evaluated against: the sure registers, and the thread's memory."""

    def __init__(self, values: Mapping[int, bytes], thread: ThreadCursor) -> None:
        self._values = values
        self._thread = thread
        self.word_size: int = thread.word_size

    def get(self, number: int) -> int:
        if number not in self._values:
            raise StopError("missing_register")
        return int.from_bytes(self._values[number][: self.word_size], "little")

    def load(self, address: int, size: int) -> int:
        return self._thread.load(address, size)


class RegisterRecorder:
    def __init__(self, thread: ThreadCursor, vector_registers: Mapping[int, bytes]) -> None:
        self.frames: list[FrameRegisters] = []
        self._thread = thread
        self._values = {**self._general_registers(), **vector_registers}
        self._last_step: Step | None = None
        self._rows: dict[Step, Row | None] = {}

    def visit(self, step: Step) -> None:
        """Records the frame that the walk has reached, and is about to leave by `step`."""
        thread = self._thread
        if self._last_step is not None:
            self._values = self._of_caller(self._last_step)
            self._values[thread.pc] = self._word(thread.get(thread.pc))
        cfa = None
        if row := self._row(step):
            with contextlib.suppress(StopError, MalformedError):
                cfa = find_cfa(row, _SureState(self._values, thread))
        self.frames.append(FrameRegisters(cfa, self._values))
        self._last_step = step

    def _of_caller(self, step: Step) -> dict[int, bytes]:
        thread = self._thread
        if row := self._row(step):
            return self._by_rules(row, step)
        if step.is_guess:
            return {}
        if step.trampoline is not None:
            return self._interrupted(step.trampoline.context_offset)
        if thread.sp in self._values and thread.knows(thread.sp):
            return {thread.sp: self._word(thread.get(thread.sp))}
        return {}

    def _interrupted(self, context_offset: int) -> dict[int, bytes]:
        thread, values = self._thread, self._general_registers()
        with contextlib.suppress(StopError):
            context = _SureState(self._values, thread).get(thread.sp) + context_offset
            values |= thread.architecture.vectors_in_signal_frame(thread.read, context)
        return values

    def _by_rules(self, row: Row, step: Step) -> dict[int, bytes]:
        thread, cfa = self._thread, self.frames[-1].cfa
        architecture = thread.architecture
        rules = {architecture.aliases.get(n, n): rule for n, rule in row.rules.items()}
        preserved = architecture.callee_saved if step.preserves_registers else {}
        values = {
            number: self._values[number][:size]
            for number, size in preserved.items()
            if number in self._values and number not in rules
        }
        if cfa is None:
            return values
        if thread.sp not in rules:
            values[thread.sp] = self._word(cfa)
        for number, rule in rules.items():
            with contextlib.suppress(StopError, MalformedError):
                if value := self._restored(number, rule, cfa):
                    values[number] = value
        if architecture.link_register is not None and not step.is_signal_frame:
            values.pop(architecture.link_register, None)  # the call itself overwrote it
        return values

    def _restored(self, number: int, rule: Rule, cfa: int) -> bytes | None:
        thread = self._thread
        is_general = number in thread.architecture.tracked
        size = thread.word_size if is_general else thread.architecture.saved_vectors.get(number)
        if size is None or rule.kind is Kind.UNDEFINED:
            return None
        if rule.kind is Kind.REGISTER:
            return self._values.get(rule.number, b"")[:size]
        value = locate(rule, cfa, _SureState(self._values, thread))
        return thread.read(value, size) if rule.is_in_memory else self._word(value)

    def _row(self, step: Step) -> Row | None:
        """Most steps keep no row, to save a profile's memory, and hold all that it said."""
        if step not in self._rows:
            row = step.row
            if row is None and step.special is None and not step.is_last:
                saved = [step.saved.at(index) for index in range(step.saved.size)]
                pairs = zip(saved[::2], saved[1::2], strict=True)
                rules = {number: Rule(Kind.OFFSET, signed(at, 64)) for number, at in pairs}
                row = Row(step.cfa_register, signed(step.cfa_offset, 64), None, rules)
            self._rows[step] = row
        return self._rows[step]

    def _general_registers(self) -> dict[int, bytes]:
        thread = self._thread
        return {
            n: self._word(thread.get(n)) for n in thread.architecture.tracked if thread.knows(n)
        }

    def _word(self, value: int) -> bytes:
        return value.to_bytes(self._thread.word_size, "little")
