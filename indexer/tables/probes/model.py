"""What may be asked about a candidate build, and what is found. The caller draws the conclusion."""

from typing import Literal

import msgspec

SPACE = 1 << 64
PAGE_SIZE = 4096  # the smallest that Linux has; larger pages are aligned to it too
TRAMPOLINE_NAMES = (
    *("__restore_rt", "__restore", "__default_sa_restorer", "__default_rt_sa_restorer"),
    *("__kernel_rt_sigreturn", "__kernel_sigreturn", "__vdso_rt_sigreturn"),
)


class Probe(msgspec.Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    """One place in a module, as a report prints it. Only run-time addresses cannot be placed."""

    offset: int  # from `symbol` if there is one, modulo 2**64, or else an address of this `kind`
    kind: Literal["virtual", "file_offset", "image_offset", "runtime"] = "virtual"
    is_return: bool = False  # a call should end exactly here
    # It was a return address until its emitter took one byte or one instruction off it, as
    # sanitizers and perf do. `is_return` then makes no difference.
    is_stepped_back: bool = False
    symbol: str | None = None
    size: int | None = None  # of `symbol`, as kallsyms counts it
    run_time_address: int | None = None  # of the same place, if the report prints that as well
    stated_name: tuple[str, int] | None = None  # the function and offset printed beside an address

    @property
    def expects_call(self) -> bool:
        return self.is_return or self.is_stepped_back


class Finding(msgspec.Struct, frozen=True, omit_defaults=True, cache_hash=True):
    """What one build says about one probe. None is "not asked, or could not be checked"."""

    in_code: bool | None = None
    # Whether a call ends there. It is never False in a kernel or its modules, which rewrite their
    # code as they run, nor for a signal trampoline.
    follows_call: bool | None = None
    # A signal handler returns here. The frame after this one is no return address either.
    is_trampoline: bool = False
    is_context_exit: bool = False  # a function that `makecontext` has started returns here
    # False only if the build's symbols would have the name: a stripped file does not list them all.
    has_symbol: bool | None = None
    # Whether the offset and the stated size agree with a symbol of that name.
    fits_symbol: bool | None = None
    # Whether a page-aligned load bias leads to `run_time_address`. A program that is not
    # position-independent must have the bias 0.
    fits_run_time_address: bool | None = None
    # Whether a symbol starts where `stated_name` says. Names are not compared, since tools differ
    # in which alias they print and in how they demangle it.
    fits_stated_name: bool | None = None
    # The virtual addresses at which the namesakes and versions of `symbol` start that fit all that
    # could be checked. If there are any, the other fields describe them.
    symbol_addresses: tuple[int, ...] = ()

    @property
    def is_misfit(self) -> bool:
        """Whether any check has failed."""
        return False in self.checks

    @property
    def checks(self) -> tuple[bool | None, ...]:
        return (
            self.in_code,
            self.follows_call,
            self.has_symbol,
            self.fits_symbol,
            self.fits_run_time_address,
            self.fits_stated_name,
        )


class BuildFindings(msgspec.Struct, frozen=True, omit_defaults=True):
    """There is always one finding for each probe, in their order."""

    findings: list[Finding]
    hint: str | None = None  # why something could not be checked, as a phrase
    # For a kernel module, how far from its start the kernel loads each section of code. Those are
    # left out whose place the file does not tell.
    module_sections: dict[str, int] | None = None

    @classmethod
    def unchecked(cls, count: int, hint: str) -> "BuildFindings":
        return cls([Finding()] * count, hint)


class LoadBias(msgspec.Struct, frozen=True):
    """The lists hold positions among the addresses that were asked about."""

    bias: int  # a run-time address less this is a virtual address
    after_calls: list[int]
    trampolines: list[int]
    in_code: list[int]  # includes the other two lists; an address not in it is another module's


class BiasSearch(msgspec.Struct, frozen=True, omit_defaults=True):
    """`biases` has the best few, those with the most distinct addresses after calls first.

    The runners-up show how far the best stands out. A program that is not position-independent
    has only the bias 0. If nothing could be searched, `hint` says why.
    """

    biases: list[LoadBias] = []
    code_pages: int = 0  # about this many biases were tried for each address
    soname: str | None = None
    needed_libraries: tuple[str, ...] = ()
    is_position_independent: bool | None = None
    hint: str | None = None
    # At all the biases but the best, this many places were tried, and this many followed a call.
    # They show how easily an address fits by chance.
    stray_places: int = 0
    stray_calls: int = 0
