"""Cores of programs that patchelf has changed, or that have moved their own code."""

import pytest

from indexer.base.source import MemorySource
from indexer.elf.dumps.core import Core
from symserver.client.remote import RemoteSymbolizer
from symserver.cores.backtrace import CoreUnwinder
from symserver.cores.modules import CoreModules
from symserver.local_files.recorded_files import RecordedFiles
from symserver.process.coverage import Coverage
from symserver.process.identification import BuildFinder
from symserver.wire.provider import SymbolProvider
from tests.moved_code.conftest import NAMES
from tests.support.tools import address_of
from tests.unwind.support import native_core


def _core(program, mode):
    return Core(MemorySource(native_core(program.path, mode).read_bytes()))


def _top(server, core):
    with RemoteSymbolizer(server.url, 60) as remote:
        unwinder = CoreUnwinder(core, remote, BuildFinder(remote, {}, may_open_files=False))
        results = unwinder.backtrace(Coverage()).threads[0].results[:3]
    return [(each.frames[-1].function if each.frames else None, each.reasons) for each in results]


_STACK = [("leaf", []), ("middle", []), ("main", [])]


@pytest.mark.parametrize("name", NAMES)
def test_the_processs_own_headers_give_the_id_and_the_layout(programs, server, name):
    program = programs.by_name[name]
    core = _core(program, "c")
    assert _top(server, core) == _STACK
    modules = CoreModules(core, RecordedFiles())
    pc = core.threads[0].registers["rip"]
    bias = pc - modules.locate(pc).address
    assert 0 <= pc - bias - address_of(program.path, "leaf") < 200
    last = address_of(program.path, "report") + (1 << 14) - 1  # no file backs the end of .bss
    assert modules.locate(bias + last) == (program.build_id, last, str(program.path))
    assert modules.locate(core.threads[0].registers["rsp"]) is None


@pytest.mark.parametrize(
    ("name", "mode"),
    [("patched", "cP"), ("patched", "cA"), ("original", "cH"), ("gold", "cA"), ("pie", "cF")],
)
def test_split_and_remapped_code_stays_its_modules(programs, server, name, mode):
    assert _top(server, _core(programs.by_name[name], mode)) == _STACK


def test_the_auxiliary_vector_and_link_map_find_files_that_the_list_lacks(programs):
    core = _core(programs.by_name["pie"], "c")
    expected = CoreModules(core, RecordedFiles())
    starts = [file.start for file in core.files if not file.offset]
    core.files = [file for file in core.files if file.offset]
    modules = CoreModules(core, RecordedFiles())
    assert len(starts) == 3
    assert all(expected.locate(start).build_id for start in starts)
    assert [modules.locate(start) for start in starts] == list(map(expected.locate, starts))


def test_a_prelinked_files_addresses_become_the_stored_ones(programs, server):
    class Prelinked(SymbolProvider):
        answer = close = None

        def code_segments(self, build_id):
            with RemoteSymbolizer(server.url, 60) as remote:
                stored = remote.code_segments(build_id)
            return [each._replace(address=each.address + (1 << 30)) for each in stored]

    core = _core(programs.by_name["pie"], "c")
    pc = core.threads[0].registers["rip"]
    own = CoreModules(core, RecordedFiles()).locate(pc).address
    assert CoreModules(core, RecordedFiles(), Prelinked()).locate(pc).address == own + (1 << 30)
