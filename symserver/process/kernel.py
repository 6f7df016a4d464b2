"""Names addresses in a running kernel, given that boot's `/proc/kallsyms`."""

from msgspec.structs import replace

from indexer.elf.kallsyms import Kallsyms
from indexer.tables.demangle import Namer
from symserver.wire.provider import SymbolProvider
from symserver.wire.request import Anchor, Module, Request
from symserver.wire.response import Frame, ModuleResult, Result, Symbol

_ANCHOR = "_stext"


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
