"""The SymbolProvider of a job that the server runs in a worker."""

from typing import cast

from indexer.base.workers.worker import ask_parent
from indexer.dwarf.variables.layouts import BuildLayouts
from indexer.tables.loaded_model import LoadedBlocks
from indexer.tables.probes.model import BiasSearch, BuildFindings
from symserver.wire.crashes.blocks import BlocksRequest
from symserver.wire.crashes.layouts import LayoutRequest
from symserver.wire.crashes.probes import BiasRequest, CheckRequest
from symserver.wire.crashes.segments import LinkedSegment
from symserver.wire.expand import expand
from symserver.wire.inventory.named_builds import NamedBuild
from symserver.wire.inventory.offers import ReleaseAnswer, ReleaseRequest
from symserver.wire.provider import SymbolProvider
from symserver.wire.request import Request
from symserver.wire.response import ModuleResult


class ParentSymbolizer(SymbolProvider):
    def answer(self, request: Request) -> list[ModuleResult]:
        return [expand(module) for module in ask_parent(("answer_request", request))]

    def code_segments(self, build_id: str) -> list[LinkedSegment]:
        return cast(list[LinkedSegment], ask_parent(("code_segments", build_id)))

    def cfi(self, build_id: str) -> bytes | None:
        return cast(bytes | None, ask_parent(("cfi", build_id)))

    def loaded_blocks(self, request: BlocksRequest) -> LoadedBlocks | None:
        return cast(LoadedBlocks | None, ask_parent(("loaded_blocks", request)))

    def builds_named(self, path: str) -> list[NamedBuild]:
        return cast(list[NamedBuild], ask_parent(("builds_named", path)))

    def ids_starting(self, start: str) -> list[str]:
        return cast(list[str], ask_parent(("ids_starting", start)))

    def find_release(self, request: ReleaseRequest) -> ReleaseAnswer:
        return cast(ReleaseAnswer, ask_parent(("find_release", request)))

    def check_builds(self, request: CheckRequest) -> list[BuildFindings]:
        return cast(list[BuildFindings], ask_parent(("check_builds", request)))

    def find_biases(self, request: BiasRequest) -> list[BiasSearch]:
        return cast(list[BiasSearch], ask_parent(("find_biases", request)))

    def frame_layouts(self, request: LayoutRequest) -> list[BuildLayouts]:
        return cast(list[BuildLayouts], ask_parent(("frame_layouts", request)))

    def close(self) -> None:
        """There is nothing to release, because the store belongs to the server."""
