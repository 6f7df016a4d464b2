"""Reads the variables of many frames, in few requests and with bounded work.

Which types and constants a value needs shows only while it is read. So all are read with what is
at hand, all that was missed is fetched at once, and the variables that missed it are read again.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from indexer.arch.x86_state import X87_SIZE
from indexer.dwarf.variables.layouts import Expression, TypeId, TypeLayout, VariableLayout
from symserver.values.expressions import Evaluation
from symserver.values.frames import StackFrame
from symserver.values.layouts import KnownLayouts
from symserver.values.memory import ProcessMemory
from symserver.values.numbers import UnknownValueError, from_x87
from symserver.values.objects import ObjectBytes
from symserver.values.render import render
from symserver.wire.crashes.values import Value, VariableValue
from symserver.wire.response import Symbol

_MOST_ROUNDS = 12
_FIRST_ROUND_MISSES = 500
# A unit of work is a variable, a type that is looked up, or a read.
_MOST_WORK = 500_000
_TOO_MUCH = Value.unknown("too_large", "not read, since the core has too many values")


@dataclass(slots=True, eq=False)
class FrameVariable:
    layout: VariableLayout
    frame: StackFrame
    value: Value = _TOO_MUCH

    def answer(self) -> VariableValue:
        layout = self.layout
        return VariableValue(
            name=layout.name,
            parameter=layout.is_parameter,
            type=layout.type_name,
            line=layout.line,
            shadowed=layout.is_shadowed,
            value=self.value,
        )


def read_variables(
    variables: Sequence[FrameVariable], layouts: KnownLayouts, memory: ProcessMemory
) -> None:
    """Sets each one's value. If there are too many, the first are served."""
    finished_work = 0
    for round_number in range(_MOST_ROUNDS):
        layouts.fetch()
        memory.fetch()
        work, unfinished = finished_work, list[FrameVariable]()
        for position, variable in enumerate(variables):
            if work > _MOST_WORK:
                break
            # Many threads tend to miss the same things, and need not all be read twice for them.
            if len(unfinished) >= _FIRST_ROUND_MISSES * 4**round_number:
                unfinished += variables[position:]
                break
            misses = layouts.misses + memory.misses
            context = _FrameContext(variable.frame, layouts)
            value = context.value_of(variable.layout)
            work += context.work
            if misses == layouts.misses + memory.misses:
                variable.value = value
                finished_work += context.work
            else:
                unfinished.append(variable)
        if not (variables := unfinished):
            return


class _FrameContext:
    """The `ValueContext` of one variable."""

    def __init__(self, frame: StackFrame, layouts: KnownLayouts) -> None:
        self.work = 1
        self.word_size = frame.word_size
        self._frame = frame
        self._layouts = layouts

    def value_of(self, variable: VariableLayout) -> Value:
        if variable.hint and not (variable.location and variable.type):
            return Value.unknown("unsupported", variable.hint)
        if variable.type is None:
            return Value.unknown("incomplete_type" if variable.location else "optimized_out")
        if self._frame.is_yet_to_be_stored(variable.location):
            return Value.unknown("frame_not_set_up")
        evaluation = Evaluation()
        try:
            found = self._in_x87(variable.location, variable.type) or evaluation.locate(
                variable.location, self._frame
            )
        except UnknownValueError as error:
            return Value.unknown(error.reason, error.hint)
        finally:
            self.work += evaluation.steps // 4
        return render(variable.type, found, self)

    def read(self, address: int, size: int) -> bytes:
        self.work += 1
        return self._frame.memory.read(address & self._frame.processor.data_mask, size)

    def symbol_at(self, address: int) -> Symbol | None:
        return self._frame.memory.symbol_at(address)

    def type(self, type_id: TypeId) -> TypeLayout | None:
        self.work += 1
        return self._layouts.type(self._frame.build_id, type_id)

    def type_at_hand(self, type_id: TypeId) -> TypeLayout | None:
        return self._layouts.at_hand(self._frame.build_id, type_id)

    def compute(self, expression: Expression, object_address: int | None = None) -> int | None:
        initial = () if object_address is None else (object_address,)
        evaluation = Evaluation()
        try:
            return evaluation.number(expression, self._frame, *initial).bits
        except UnknownValueError:
            return None
        finally:
            self.work += evaluation.steps // 4

    def _in_x87(self, location: Expression, type_id: TypeId) -> ObjectBytes | None:
        """Such a register holds an extended float, even if the variable is a float or a double."""
        if len(location) != 1 or location[0].name != "reg" or not location[0].numbers:
            return None
        data = self._frame.registers.get(location[0].numbers[0])
        if data is None or len(data) != X87_SIZE or not (layout := self.type(type_id)):
            return None
        return ObjectBytes(from_x87(data, layout.size or 0, layout.encoding))
