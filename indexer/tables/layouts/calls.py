"""Call sites and their targets, from which a client works out a parameter's entry value."""

import contextlib
from collections.abc import Iterator

from indexer.dwarf import constants as dw
from indexer.dwarf.ranges import Ranges
from indexer.dwarf.variables.describe import INPUT_ERRORS
from indexer.dwarf.variables.expressions import FrameExpressionReader, parameter_key
from indexer.dwarf.variables.layouts import CallParameter, CallSite, Expression, FunctionLayout
from indexer.dwarf.variables.nodes import Node
from indexer.dwarf.variables.visible import extents_of
from indexer.tables.layouts.open_units import OpenUnits

# Each of these has DWARF 5's code first, and then the one of GNU's earlier extension.
_SITES = (dw.TAG_CALL_SITE, dw.TAG_GNU_CALL_SITE)
_PARAMETERS = (dw.TAG_CALL_SITE_PARAMETER, dw.TAG_GNU_CALL_SITE_PARAMETER)
_RETURN_ADDRESS = (dw.AT_CALL_RETURN_PC, dw.AT_LOW_PC)
_IS_TAIL_CALL = (dw.AT_CALL_TAIL_CALL, dw.AT_GNU_TAIL_CALL)
_TARGET = (dw.AT_CALL_TARGET, dw.AT_GNU_CALL_SITE_TARGET)
_VALUE = (dw.AT_CALL_VALUE, dw.AT_GNU_CALL_SITE_VALUE)
_DATA_VALUE = (dw.AT_CALL_DATA_VALUE, dw.AT_GNU_CALL_SITE_DATA_VALUE)
_LISTS_TAIL_CALLS = (
    *(dw.AT_CALL_ALL_CALLS, dw.AT_GNU_ALL_CALL_SITES),
    *(dw.AT_CALL_ALL_TAIL_CALLS, dw.AT_GNU_ALL_TAIL_CALL_SITES),
)
_MOST_TAIL_CALLEES = 64


class Calls:
    def __init__(self, units: OpenUnits) -> None:
        self._units = units
        self._symbols = units.reader.symbols
        self._sites: dict[Node, tuple[dict[int, Node], list[Node]]] = {}
        self._reenters: dict[Node, bool] = {}

    def function(self, node: Node, expressions: FrameExpressionReader) -> FunctionLayout:
        entry = self._entry(node)
        names: dict[str, None] = {}
        if node not in self._reenters:
            self._reenters[node] = True
            with contextlib.suppress(*INPUT_ERRORS):
                self._reenters[node] = self._may_reenter(node)
        with contextlib.suppress(*INPUT_ERRORS):
            if entry is not None and _is_external(node):
                # The symbols are the better source, since a clone has its original's DWARF name.
                names = dict.fromkeys(self._symbols_at(entry))
        frame_base = _readable(expressions, node, dw.AT_FRAME_BASE)
        return FunctionLayout(entry, tuple(names), frame_base, self._reenters[node])

    def site(self, function: Node, expressions: FrameExpressionReader) -> CallSite | None:
        """The call that returns to the byte after the expressions' address."""
        site = self._sites_of(function)[0].get(expressions.address + 1)
        if site is None:
            return None
        parameters = []
        for node in site.children(_PARAMETERS):
            named = node.follow(dw.AT_CALL_PARAMETER) or node.follow(dw.AT_ABSTRACT_ORIGIN)
            parameter = CallParameter(
                _readable(expressions, node, dw.AT_LOCATION),
                parameter_key(named) if named else None,
                _readable(expressions, node, *_VALUE),
                _readable(expressions, node, *_DATA_VALUE),
            )
            parameters.append(parameter)
        origin = _origin(site)
        return CallSite(
            tuple(parameters),
            self._address_of(origin, function) if origin else None,
            _symbol_name(origin) or None if origin and _is_external(origin) else None,
            _readable(expressions, site, *_TARGET),
        )

    def _sites_of(self, function: Node) -> tuple[dict[int, Node], list[Node]]:
        """The calls by their return addresses, and the tail calls."""
        if function not in self._sites:
            returning, tail_calls = {}, []
            for site in map(function.at, function.tree.children(function.offset, _SITES, True)):
                if any(map(site.number, _IS_TAIL_CALL)):
                    tail_calls.append(site)
                elif held := next(filter(None, map(site.attributes.get, _RETURN_ADDRESS)), None):
                    returning[site.tree.address(held.stored)] = site
            self._sites[function] = returning, tail_calls
        return self._sites[function]

    def _may_reenter(self, start: Node) -> bool:
        pending, seen = [start], {start}
        while pending:
            function = pending.pop()
            if len(seen) > _MOST_TAIL_CALLEES or not any(map(function.number, _LISTS_TAIL_CALLS)):
                return True
            for site in self._sites_of(function)[1]:
                origin = _origin(site)
                address = self._address_of(origin, function) if origin else None
                callee = None if address is None else self._units.function_at(address)
                if callee is None or callee is start:
                    return True
                if callee not in seen:
                    seen.add(callee)
                    pending.append(callee)
        return False

    def _entry(self, function: Node) -> int | None:
        """Of a function in several parts, compilers list the one with the entry first."""
        extents = extents_of(function.attributes, Ranges(function.tree.unit, self._symbols.code))
        return extents[0][0] if extents else None

    def _address_of(self, origin: Node, caller: Node) -> int | None:
        if (entry := self._entry(origin)) is not None:
            return entry
        symbols, unit_at = self._symbols, self._units.reader.unit_map.spans.find
        found = [symbols.addresses.at(symbol) for symbol in symbols.named(_symbol_name(origin))]
        if len(found) > 1 and not _is_external(origin):  # static functions may share a name
            found = [at for at in found if unit_at(at) == unit_at(self._entry(caller) or 0)]
        return found[0] if len(found) == 1 else None

    def _symbols_at(self, address: int) -> Iterator[str]:
        """The table has the aliases of a function just before the symbol that names it."""
        symbols = self._symbols
        symbol = symbols.spans.find(address)
        while symbol and symbols.addresses.at(symbol) == address:
            yield symbols.strings.text(symbols.names.at(symbol)).partition("@")[0]
            symbol -= 1


def _readable(expressions: FrameExpressionReader, node: Node, *names: int) -> Expression:
    """A damaged expression counts as absent, so that only the values that need it are unknown."""
    try:
        return expressions.attribute(node, *names)
    except INPUT_ERRORS:
        return ()


def _origin(site: Node) -> Node | None:
    """clang names a variable here if the call goes through a pointer, which tells no target."""
    origin = site.follow(dw.AT_CALL_ORIGIN) or site.follow(dw.AT_ABSTRACT_ORIGIN)
    return origin if origin and origin.tag == dw.TAG_SUBPROGRAM else None


def _is_external(function: Node) -> bool:
    return any(node.number(dw.AT_EXTERNAL) for node in function.declarations())


def _symbol_name(function: Node) -> str:
    nodes = function.declarations()
    mangled = (n.name(dw.AT_LINKAGE_NAME) or n.name(dw.AT_MIPS_LINKAGE_NAME) for n in nodes)
    return next(filter(None, mangled), "") or next(filter(None, map(Node.name, nodes)), "")
