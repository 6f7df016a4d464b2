"""Unwinds and symbolizes the stack of every thread in a core."""

import signal

import msgspec

from indexer.base.errors import MalformedError
from indexer.elf.dumps.core import CoreThread
from symserver.cores.dump import Dump
from symserver.cores.dump_modules import DumpModules, find_modules
from symserver.cores.identification import CoreBuilds
from symserver.process.coverage import Coverage
from symserver.process.identification import BuildFinder
from symserver.process.judging import Identification
from symserver.process.model import VDSO, ProcessMapping
from symserver.process.vdso import vdso_symbol
from symserver.unwind import Unwinder, UnwoundStack
from symserver.unwind.results import symbolize_stacks
from symserver.wire.crashes.unwind import Backtrace, StackResult, UnwoundThread
from symserver.wire.provider import SymbolProvider
from symserver.wire.response import Frame


class CoreUnwinder:
    def __init__(
        self,
        core: Dump,
        symbolizer: SymbolProvider,
        finder: BuildFinder,
        unwinder: Unwinder | None = None,
        *,
        variables: bool = False,
    ) -> None:
        self._variables = variables
        self._core = core
        self._symbolizer = symbolizer
        self._finder = finder
        self._unwinder = unwinder or Unwinder(symbolizer)
        self._modules = find_modules(core, symbolizer, finder)
        if self._modules.vdso:
            self._unwinder.add_image(VDSO, self._modules.vdso)
        self._memory_map = self._modules.memory_map
        self._space = self._unwinder.address_space(self._memory_map, core.memory)
        self._tried: set[ProcessMapping] = set()
        self._builds = CoreBuilds(core, self._memory_map, symbolizer, finder)

    @property
    def modules(self) -> DumpModules:
        return self._modules

    @property
    def judged_builds(self) -> dict[str, Identification]:
        """By path, what `backtrace` concluded of the modules whose ids the dump does not hold."""
        return self._builds.judged

    def backtrace(self, coverage: Coverage) -> Backtrace:
        core = self._core
        stacks = [self._unwind(thread) for thread in core.threads]
        if refuted := self._builds.confirm(stacks):
            # A wrong build's unwind information leads to callers that never were.
            self._memory_map = self._memory_map.with_build_ids(
                lambda module: None if module.path in refuted else module.build_id
            )
            self._space = self._unwinder.address_space(self._memory_map, core.memory)
            self._tried.update(each for each in self._memory_map.mappings if each.path in refuted)
            stacks = [self._unwind(thread) for thread in core.threads]
            self._builds.confirm(stacks, except_for=refuted)
        threads = symbolize_stacks(self._symbolizer, self._modules.memory_map, stacks)
        for thread, unwound in zip(core.threads, threads, strict=True):
            unwound.id = thread.id
            self._complete(unwound, coverage)
        if self._variables:
            from symserver.cores.values import read_values

            read_values(core, self._modules, self._symbolizer, stacks, threads)
        return Backtrace(
            architecture=core.architecture,
            pid=core.pid,
            command=core.command,
            signal=_signal_name(core.threads[0].signal),
            fault_address=None if core.fault_address is None else hex(core.fault_address),
            truncated=core.is_truncated,
            threads=threads,
        )

    def _unwind(self, thread: CoreThread) -> UnwoundStack:
        """Starts over whenever it has found the build of the module in which the stack ended.

        Builds are not sought in advance, because most mapped files are data that no stack needs.
        """
        core = self._core
        while True:
            stack = self._unwinder.unwind(
                self._space,
                core.architecture,
                thread.registers,
                core.memory,
                0,
                keep_registers=self._variables,
                vector_registers=thread.vector_registers,
            )
            mapping = self._memory_map.find(stack.last_address())
            if mapping is None or mapping in self._tried or stack.stopped != "no_build_id":
                return stack
            self._choose_build(mapping)
            self._tried.add(mapping)
            self._space = self._unwinder.address_space(self._memory_map, core.memory)

    def _choose_build(self, mapping: ProcessMapping) -> None:
        path = mapping.path
        if path not in ("??", VDSO) or self._finder.given_for(path):
            found = self._builds.likeliest(mapping.module)
            self._memory_map = self._memory_map.with_build_ids(
                lambda module: module.build_id or (found if module.path == path else None)
            )

    def _complete(self, thread: UnwoundThread, coverage: Coverage) -> None:
        for position, result in enumerate(thread.results):
            result, reason = self._builds.answer(result)
            if result.module == VDSO and not result.frames:
                result = self._name_in_vdso(result)
            thread.results[position] = result
            coverage.add(result.module or "(no module)", _why_unresolved(result, reason))

    def _name_in_vdso(self, result: StackResult) -> StackResult:
        """Uses the core's own copy of the vDSO, which hardly any store holds."""
        offset = int(result.address or "0", 16) - (self._core.vdso_address or 0)
        try:
            symbol = vdso_symbol(self._modules.vdso, offset - result.return_address)
        except MalformedError:
            return result
        if symbol is None:
            return result
        return msgspec.structs.replace(
            result,
            symbol=msgspec.structs.replace(symbol, offset=symbol.offset + result.return_address),
            frames=[Frame(function=symbol.name, inlined=False)],
            reasons=["no_line_info"],
        )


def _why_unresolved(result: StackResult, reason: str | None) -> str | None:
    if result.signal_frame or (result.frames and result.frames[-1].function):
        return None
    named = f" (build {result.build_id})" if result.build_id else ""
    return reason or f"{', '.join(result.reasons)}{named}. {result.hint or ''}".strip()


def _signal_name(number: int) -> str | None:
    """This machine's names will do, since x86-64, i386 and AArch64 number signals alike."""
    try:
        return signal.Signals(number).name if number else None
    except ValueError:
        return f"SIG{number}"
