"""Counts the distinct crashes among cores, by the signature that crash text is grouped by."""

import itertools
from collections import defaultdict
from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from symserver.cores.dump_modules import DumpModules
from symserver.cores.text import backtrace_lines
from symserver.process.signature import DEEPEST_STACK, Signature, Signer, StackCall, aliases
from symserver.wire.crashes.backtraces import CoreGroup
from symserver.wire.crashes.unwind import Backtrace, UnwoundThread

_FILES_NAMED = 5


class CoreGrouper:
    def __init__(self) -> None:
        self._signer = Signer()
        self._files: list[str] = []
        self._positions = defaultdict[Signature, list[int]](list)  # of its cores in `_files`
        self._examples: dict[int, Backtrace] = {}  # by position: the first core of each signature

    def add(self, file: str, backtrace: Backtrace, modules: DumpModules) -> None:
        positions = self._positions[sign_crash(backtrace, modules, self._signer)]
        if not positions:
            self._examples[len(self._files)] = replace(backtrace, threads=backtrace.threads[:1])
        positions.append(len(self._files))
        self._files.append(file)

    def finish(self) -> list[CoreGroup]:
        """Gives the groups, commonest first."""
        groups = self._positions
        for alias, signature in aliases(groups).items():
            groups[signature] = sorted(groups[signature] + groups.pop(alias))
        ranked = sorted(groups.items(), key=lambda group: (-len(group[1]), group[1][0]))
        return [
            CoreGroup(str(signature), len(at), [self._files[n] for n in at], self._examples[at[0]])
            for signature, at in ranked
        ]


def sign_crash(backtrace: Backtrace, modules: DumpModules, signer: Signer) -> Signature:
    calls = list(itertools.islice(_calls(backtrace.threads[0], modules), DEEPEST_STACK))
    return signer.sign(calls or [StackCall("??")])


def _calls(thread: UnwoundThread, modules: DumpModules) -> Iterator[StackCall]:
    for result in thread.results:
        if result.signal_frame:
            yield StackCall("<signal handler called>")
            continue
        address = int(result.address or "0", 16)
        call = StackCall(None, offset=address)
        # A frame without a name is known by its place in its module, which no other run changes.
        if result.module and (located := modules.locate(address)):
            call = StackCall(None, result.module, located.address, result.build_id)
        if not result.frames:
            yield call
        for frame in result.frames:
            yield replace(
                call, function=frame.function, linkage_name=frame.linkage_name, file=frame.file
            )


def group_lines(groups: Sequence[CoreGroup]) -> Iterator[str]:
    for position, group in enumerate(groups):
        if position:
            yield ""
        files = ", ".join(group.files[:_FILES_NAMED])
        if group.count > _FILES_NAMED:
            files += f" and {group.count - _FILES_NAMED} more"
        yield f"{group.count} {'crash' if group.count == 1 else 'crashes'}: {files}"
        yield from (f"    {line}" for line in backtrace_lines(group.example) if line)
