"""Lists the modules that a dump's stacks pass through, with how their builds were identified."""

from indexer.base.text import path_text
from symserver.cores.backtrace import CoreUnwinder
from symserver.process.agreement import BUILD_GUESSED
from symserver.process.identification import BuildFinder
from symserver.process.judging import Identification
from symserver.process.model import VDSO
from symserver.process.outcomes import OutcomeTally
from symserver.wire.crashes.unwind import Backtrace
from symserver.wire.identification import IdentifiedModule
from symserver.wire.provider import SymbolProvider


def modules_on_stacks(
    backtrace: Backtrace, unwinder: CoreUnwinder, symbolizer: SymbolProvider, finder: BuildFinder
) -> list[IdentifiedModule]:
    """Leaves out the vDSO, which is named from the dump's own copy."""
    tally = OutcomeTally()
    paths = {path_text(each.path): each.path for each in unwinder.modules.memory_map.mappings}
    judged = unwinder.judged_builds
    for thread in backtrace.threads:
        for result in thread.results:
            path = paths.get(result.module or "", VDSO)
            build = judged.get(path)
            if build is None and result.build_id:
                build = Identification((result.build_id,), "input")
            if build is None or path == VDSO:
                continue
            outcome = tally.add(path, build)
            outcome.guessed_frames += BUILD_GUESSED in result.reasons
            if "module_unavailable" in result.reasons:
                outcome.unavailable = result.hint
            elif result is thread.results[-1] and thread.stopped == "needs_executable":
                outcome.unavailable = thread.hint
            elif not build.build_ids:
                outcome.unavailable = finder.recorded.id_notes.get(path)
    return tally.modules(symbolizer, finder)
