"""Reads the meaning of the paths that perf and pprof give to mappings."""

from indexer.base.text import path_text
from symserver.local_files.recorded_files import DELETED_SUFFIX
from symserver.process.model import VDSO, ProcessMapping, ProcessModule, is_anonymous
from symserver.process.perf.lines import PERF_KERNEL
from symserver.profiles.model import jit_module


def file_module(path: str, build_id: str | None) -> ProcessModule:
    if path.startswith("[") and path != VDSO:
        return ProcessModule("opaque", path, reason="no file holds this code.")
    if not build_id:
        # A deleted file keeps its suffix, so that the file now at its path is not taken for it.
        return ProcessModule("file", path)
    return ProcessModule("file", path.removesuffix(DELETED_SUFFIX), build_id)


def user_mapping(pid: int, listed: ProcessMapping) -> ProcessMapping:
    start, end, path, build_id = listed.start, listed.end, listed.path, listed.module.build_id
    if is_anonymous(path) and not build_id:
        return ProcessMapping(start, end, 0, jit_module(pid))
    offset = 0 if path == VDSO else listed.offset
    return ProcessMapping(start, end, offset, file_module(path, build_id))


def kernel_mapping(listed: ProcessMapping) -> ProcessMapping:
    start, end, path, build_id = listed.start, listed.end, listed.path, listed.module.build_id
    if not path.startswith(PERF_KERNEL):
        return ProcessMapping(start, end, 0, ProcessModule("kernel_module", path, build_id, start))
    # perf writes `[kernel.kallsyms]_text`, and gives the address of that symbol as the offset.
    anchor = path_text(path.removeprefix(PERF_KERNEL)) or "_text"
    kernel = ProcessModule("kernel", PERF_KERNEL, build_id, listed.offset, anchor)
    return ProcessMapping(start, end if start else 1 << 64, 0, kernel)
