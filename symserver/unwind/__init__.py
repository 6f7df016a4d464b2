"""Unwinds stacks: finds return addresses from registers, stack bytes and call frame information."""

from symserver.unwind.space import AddressSpace
from symserver.unwind.stack import HINTS, FrameRegisters, UnwoundStack
from symserver.unwind.unwinder import SampleWalker, Unwinder
from symserver.unwind.walk import FrameMemo

__all__ = [
    "HINTS",
    "AddressSpace",
    "FrameMemo",
    "FrameRegisters",
    "SampleWalker",
    "Unwinder",
    "UnwoundStack",
]
