"""Names addresses in a running kernel and its modules."""

from msgspec.structs import replace

from indexer.elf.kallsyms import Kallsyms
from indexer.tables.demangle import Namer
from indexer.tables.probes.model import SPACE, Probe
from symserver.wire.crashes.probes import CheckRequest
from symserver.wire.provider import SymbolProvider
from symserver.wire.request import Address, Anchor, Module, Number, Request
from symserver.wire.response import Frame, ModuleResult, Result, Symbol

_ANCHOR = "_stext"
_UNPLACED = "The module's file does not show which of its code the kernel loaded at this address."


class KernelSymbolizer(SymbolProvider):
    """Asks `builds` about the relocated vmlinux, and falls back on the names in kallsyms.

    Addresses must be integers. A module whose build-id is empty is answered from kallsyms alone.
    """

    def __init__(self, kallsyms: Kallsyms, builds: SymbolProvider) -> None:
        self._kallsyms = kallsyms
        self._builds = builds
        self._namer = Namer()
        self._anchor = kallsyms.address_of(_ANCHOR)

    def close(self) -> None:
        """Leaves `builds` open, because it belongs to the caller."""

    def answer(self, request: Request) -> list[ModuleResult]:
        return [self._answer_module(request, module) for module in request.modules]

    def _answer_module(self, request: Request, module: Module) -> ModuleResult:
        step = int(module.return_addresses)
        named = [self._name(a, step) for a in module.addresses if isinstance(a, int)]
        if self._anchor is None or not module.build_id:
            return ModuleResult(build_id=module.build_id, status="found", results=named)
        placed = replace(module, kind="runtime", anchor=Anchor(_ANCHOR, self._anchor))
        [answer] = self._builds.answer(replace(request, modules=[placed]))
        pairs = zip(answer.results, named, strict=True)
        return replace(answer, results=[ours if ours.frames else other for ours, other in pairs])

    def _name(self, address: int, step: int) -> Result:
        symbol = self._kallsyms.function_at(address - step)
        if symbol is None:
            hint = "No function in kallsyms covers the address. Is the copy from the same boot?"
            return Result(address=hex(address), frames=[], reasons=["no_symbol"], hint=hint)
        source = f"module {symbol.module}" if symbol.module else "vmlinux"
        return Result(
            address=hex(address),
            symbol=Symbol(symbol.name, address - symbol.address, symbol.size),
            frames=[Frame(function=self._namer.from_symbol(symbol.name).function, inlined=False)],
            reasons=["no_line_info"],
            hint=f"kallsyms has only names. Lines need the debug file of {source}.",
        )


class KernelModuleSymbolizer(SymbolProvider):
    """Asks `builds` about a module that is known only to start at `start`, as in /proc/modules.

    Other sections may lie before its `.text`. Addresses must be integers.
    """

    def __init__(self, start: int, kallsyms: Kallsyms | None, builds: SymbolProvider) -> None:
        self._start = start
        self._kallsyms = kallsyms
        self._builds = builds

    def close(self) -> None:
        """Leaves `builds` open, because it belongs to the caller."""

    def answer(self, request: Request) -> list[ModuleResult]:
        return [self._answer_module(request, module) for module in request.modules]

    def _answer_module(self, request: Request, module: Module) -> ModuleResult:
        def ask(asked: Module) -> ModuleResult:
            return self._builds.answer(replace(request, modules=[asked]))[0]

        # The lookup comes first, because it fetches a build that is not yet stored.
        answer = ask(replace(module, kind="runtime", sections={".text": self._start}))
        [found] = self._builds.check_builds(CheckRequest([module.build_id], [Probe(0)]))
        if found.module_sections is not None:
            placed: dict[str, Number] = {
                name: (self._start + offset) % SPACE
                for name, offset in found.module_sections.items()
            }
            unknown = Result(frames=[], reasons=["no_symbol"], hint=_UNPLACED)
            results = [unknown] * len(module.addresses)
            if placed:
                results = ask(replace(module, kind="runtime", sections=placed)).results
            answer = replace(answer, results=[r if r.frames else unknown for r in results])
        if by_symbol := self._by_symbol(module):
            listed = ask(Module(module.build_id, list(by_symbol.values()))).results
            better = {at: each for at, each in zip(by_symbol, listed, strict=True) if each.frames}
            answer = replace(answer, results=[better.get(*r) for r in enumerate(answer.results)])
        return answer

    def _by_symbol(self, module: Module) -> dict[int, Address]:
        """The addresses that kallsyms covers, by position, each as a symbol and an offset."""
        found = {}
        for position, address in enumerate(module.addresses):
            if self._kallsyms and isinstance(address, int):
                symbol = self._kallsyms.function_at(address)
                if symbol and symbol.module:
                    found[position] = Address(symbol=symbol.name, offset=address - symbol.address)
        return found
