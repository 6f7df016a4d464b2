"""Places those of perf's addresses that its text leaves open, by trying them in the stored builds.

An address may be an offset in the file, or lie in a listed mapping, or in a program that cannot
move. Failing those, perf's `symbol+offset` or the calls that precede return addresses may give the
load bias. A reading is taken only if it fits a build and no other reading fits as well.
"""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence
from typing import NamedTuple

from indexer.base.text import path_text
from indexer.tables.probes.model import PAGE_SIZE
from symserver.process import namesakes
from symserver.process.batcher import AddressBasis, Batcher, CodeAddress
from symserver.process.candidates import Candidates, distinct_sample
from symserver.process.identification import BuildFinder
from symserver.process.load_bias import BareAddress, choose_biases
from symserver.process.model import Doubt, Observation, ProcessModule
from symserver.process.perf.addresses import Convention, PrintedAddress
from symserver.process.program import Program
from symserver.process.weighing import survivors, weigh
from symserver.wire.crashes.probes import LONGEST_SYMBOL, MOST_BARE_ADDRESSES
from symserver.wire.inventory.named_builds import NamedBuild
from symserver.wire.provider import SymbolProvider
from symserver.wire.request import Kind

_MOST_PROCESSES = 200  # of one module, since each takes a few requests
_MOST_SYMBOLS, _MOST_BUILDS = 16, 8  # that are looked up to find one process's bias
_LOWEST_MOVED = 1 << 30  # Linux loads what is position-independent above this address
_GREATEST_CHANCE = 1 / 5000  # that a bias which only calls speak for is an accident


class FileAddress(NamedTuple):
    kind: Kind
    offset: int


class _Reading(NamedTuple):
    kind: Kind
    bias: int | None  # what to take off each address; None if its mapping places it

    def of(self, printed: PrintedAddress) -> FileAddress:
        if self.bias is None:
            return FileAddress(self.kind, printed.mapped_offset or 0)
        return FileAddress(self.kind, (printed.frame.address - self.bias) % (1 << 64))


_AS_OFFSET, _IN_MAPPING = _Reading("file_offset", 0), _Reading("file_offset", None)


def place_addresses(
    addresses: Iterable[PrintedAddress],
    usual: Convention | None,
    symbolizer: SymbolProvider,
    finder: BuildFinder,
) -> dict[PrintedAddress, FileAddress]:
    """Leaves out what cannot be placed. `usual` is what the other samples of the text agree on."""
    placed = {}
    still_open = defaultdict[tuple[ProcessModule, Convention | None], list[PrintedAddress]](list)
    for printed in addresses:
        convention = printed.convention or usual
        if convention == "file_offset":
            placed[printed] = _AS_OFFSET.of(printed)
        elif convention == "runtime" and printed.mapped_offset is not None:
            placed[printed] = _IN_MAPPING.of(printed)
        else:
            still_open[printed.module, convention].append(printed)
    for (module, convention), group in still_open.items():
        placer = _ModulePlacer(module, symbolizer, finder)
        for process in _by_process(group)[:_MOST_PROCESSES]:
            if reading := placer.choose(process, is_run_time=convention == "runtime"):
                placed.update((printed, reading.of(printed)) for printed in process)
    return placed


def _by_process(addresses: Iterable[PrintedAddress]) -> list[list[PrintedAddress]]:
    """Tasks that share an address have the module at one place. The largest group comes first."""
    tasks = defaultdict[Hashable, list[PrintedAddress]](list)
    for printed in addresses:
        tasks[printed.task].append(printed)
    groups: list[list[PrintedAddress]] = []
    group_at: dict[int, list[PrintedAddress]] = {}
    for task in sorted(tasks.values(), key=len, reverse=True):
        numbers = [printed.frame.address for printed in task]
        if (group := next(filter(None, map(group_at.get, numbers)), None)) is None:
            groups.append(group := [])
        group += task
        group_at.update(dict.fromkeys(numbers, group))
    return sorted(groups, key=len, reverse=True)


class _ModulePlacer:
    def __init__(
        self, module: ProcessModule, symbolizer: SymbolProvider, finder: BuildFinder
    ) -> None:
        self._batcher = Batcher(symbolizer)
        self._name = module.build_id or module.path
        self._program = Program(self._name, symbolizer, finder)
        if module.build_id:
            stated = NamedBuild(module.build_id, path_text(module.path), True)
            self._candidates = Candidates(symbolizer, module.path, [stated], None)
        else:
            self._candidates = finder.candidates(module.path)

    def choose(self, process: Sequence[PrintedAddress], *, is_run_time: bool) -> _Reading | None:
        if not self._candidates.builds:
            return None if is_run_time else _AS_OFFSET  # nothing will be looked up in either case
        readings = [] if is_run_time else [_AS_OFFSET]
        may_have_moved = is_run_time or min(each.frame.address for each in process) >= _LOWEST_MOVED
        if all(each.mapped_offset is not None for each in process):
            return self._best([*readings, _IN_MAPPING], process)
        searches = self._program.search(self._name, [], False)
        if any(each.search.is_position_independent is False for each in searches):
            readings.append(_Reading("virtual", 0))
        if not may_have_moved:
            return _AS_OFFSET if readings == [_AS_OFFSET] else self._best(readings, process)
        for find in (self._biases_from_symbols, self._biases_from_calls):
            found = [_Reading("virtual", bias) for bias in find(process)]
            if best := self._best(list(dict.fromkeys(readings + found)), process):
                return best
        return None

    def _best(
        self, readings: Sequence[_Reading], process: Sequence[PrintedAddress]
    ) -> _Reading | None:
        samples = [distinct_sample(_observe(each, how) for each in process) for how in readings]
        self._candidates.check(samples)
        tried = [
            (reading, weigh(sample, build.findings))
            for reading, sample in zip(readings, samples, strict=True)
            for build in self._candidates.findings(sample)
        ]
        left = {tried[n][0] for n in survivors([verdict for _, verdict in tried])}
        return left.pop() if len(left) == 1 else None

    def _biases_from_symbols(self, process: Sequence[PrintedAddress]) -> Iterator[int]:
        """A bias is a whole number of pages, which a namesake or another build rarely gives."""
        starts = {
            frame.symbol: frame.address - frame.offset
            for frame in (each.frame for each in process)
            if frame.symbol and frame.offset is not None and len(frame.symbol) < LONGEST_SYMBOL
        }
        # Demangled names are the long ones, and are the least likely to be found.
        asked = {
            CodeAddress(AddressBasis(build.build_id, "virtual"), 0, False, _any_version(name)): name
            for name in sorted(starts, key=len)[:_MOST_SYMBOLS]
            for build in self._candidates.builds[:_MOST_BUILDS]
        }
        self._batcher.fetch(asked)
        for address, name in asked.items():
            result = self._batcher[address].result
            for start in filter(None, (result.address, *result.symbol_addresses)):
                if (bias := starts[name] - int(start, 16)) > 0 and bias % PAGE_SIZE == 0:
                    yield bias

    def _biases_from_calls(self, process: Sequence[PrintedAddress]) -> Iterator[int]:
        returns = dict.fromkeys(each.frame.address for each in process if each.is_return)
        bare = [BareAddress(address, True) for address in returns][:MOST_BARE_ADDRESSES]
        # perf steps return addresses back only in the stacks that it unwinds itself.
        for is_stepped_back in (False, True) if bare else ():
            fits, _ = choose_biases(self._program.search(self._name, bare, is_stepped_back), bare)
            yield from (fit.bias for fit in fits if fit.chance <= _GREATEST_CHANCE)


def _any_version(symbol: str) -> str:
    return namesakes.any_printed_as(path_text(symbol).partition("@@")[0], is_kernel=False)


def _observe(printed: PrintedAddress, reading: _Reading) -> Observation:
    return Observation(
        *reading.of(printed),
        printed.is_return,
        stated_name=printed.stated_name,
        is_stepped_back=printed.is_return,
        doubt=Doubt.MAYBE_GARBAGE,
    )
