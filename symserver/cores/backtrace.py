"""Every thread's stack in a core."""

import contextlib
import signal
from collections.abc import Mapping
from os.path import basename

import msgspec

from indexer.base.errors import MalformedError
from indexer.base.source import FileReader, ReaderSource
from indexer.elf.core import Core, CoreThread
from indexer.elf.local import ids_of_file
from symserver.cores.modules import VDSO, CoreModules
from symserver.process.identification import BuildIds, Coverage
from symserver.unwind import Region, Unwinder, UnwoundStack
from symserver.unwind.results import symbolize_stacks
from symserver.wire.provider import SymbolProvider
from symserver.wire.response import Frame
from symserver.wire.unwind import Backtrace, StackResult, UnwoundThread

_LACKS_FILE = ("module_unavailable", "needs_executable", "upstream_failed")


class CoreUnwinder:
    """It opens paths that the core names only if `build_ids` may."""

    def __init__(
        self, core: Core, symbolizer: SymbolProvider, build_ids: BuildIds, given: Mapping[str, str]
    ) -> None:
        self._core = core
        self._symbolizer = symbolizer
        self._build_ids = build_ids
        self._given = given
        self._modules = CoreModules(core)
        self._unwinder = Unwinder(symbolizer)
        if self._modules.vdso:
            self._unwinder.add_image(VDSO, self._modules.vdso)
        self._space = self._unwinder.address_space(self._modules.regions, core.memory)
        self._tried: set[Region] = set()

    def backtrace(self, coverage: Coverage) -> Backtrace:
        core = self._core
        stacks = [self._unwind(thread) for thread in core.threads]
        threads = symbolize_stacks(self._symbolizer, self._space, stacks)
        for thread, unwound in zip(core.threads, threads, strict=True):
            unwound.id = thread.id
            self._complete(unwound, coverage)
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
        """Modules are looked for only when a stack needs them: most mapped files are data."""
        core = self._core
        while True:
            stack = self._unwinder.unwind(
                self._space, core.architecture, thread.registers, core.memory, 0
            )
            region = self._space.region_at(stack.addresses[-1] - stack.is_return_address[-1])
            if region is None or region in self._tried:
                return stack
            if stack.stopped == "no_build_id":
                self._identify(region.path)
            elif stack.stopped in _LACKS_FILE and self._build_ids.may_open_files:
                self._read_local_file(region)
            else:
                return stack
            self._tried.add(region)
            self._space = self._unwinder.address_space(self._modules.regions, core.memory)

    def _identify(self, path: str) -> None:
        modules = self._modules
        is_given = path in self._given or basename(path) in self._given
        # A file of that name that has an id cannot be the one that had none.
        if is_given or (path.startswith("/") and path not in modules.without_id):
            build_id = self._build_ids.find(path).build_id
            modules.regions = [
                region._replace(build_id=region.build_id or build_id)
                if region.path == path
                else region
                for region in modules.regions
            ]

    def _read_local_file(self, region: Region) -> None:
        """So that a library which the store lacks does not hide the program's frames above it."""
        with contextlib.suppress(OSError, ValueError, MalformedError):
            if region.build_id and region.build_id in ids_of_file(region.path):
                with contextlib.closing(FileReader(region.path)) as reader:
                    self._unwinder.add_image(region.build_id, ReaderSource(reader))

    def _complete(self, thread: UnwoundThread, coverage: Coverage) -> None:
        for position, result in enumerate(thread.results):
            if result.module == VDSO and not result.frames:
                result = thread.results[position] = self._name_in_vdso(result)
            coverage.add(result.module or "(no module)", self._why_unresolved(result))

    def _name_in_vdso(self, result: StackResult) -> StackResult:
        symbol = self._modules.vdso_symbol(int(result.address or "0", 16) - result.return_address)
        if symbol is None:
            return result
        return msgspec.structs.replace(
            result,
            symbol=msgspec.structs.replace(symbol, offset=symbol.offset + result.return_address),
            frames=[Frame(function=symbol.name, inlined=False)],
            reasons=["no_line_info"],
        )

    def _why_unresolved(self, result: StackResult) -> str | None:
        if result.signal_frame or (result.frames and result.frames[-1].function):
            return None
        identity = self._build_ids.found.get(result.module or "")
        if identity and not identity.build_id:
            return identity.note
        build = f" (build {result.build_id})" if result.build_id else ""
        return f"{', '.join(result.reasons)}{build}. {result.hint or ''}".strip()


def _signal_name(number: int) -> str | None:
    """The three architectures number their signals alike."""
    try:
        return signal.Signals(number).name if number else None
    except ValueError:
        return f"SIG{number}"
