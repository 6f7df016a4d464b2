"""Puts together the report on a file or a process."""

import os

from indexer.base.errors import MalformedError, os_cause
from indexer.base.text import path_text
from symserver.doctor.advice import Adviser
from symserver.doctor.packages import InstalledPackages
from symserver.doctor.process import LiveFile, LiveProcess, kernel_findings
from symserver.doctor.report import DoctorReport, ModuleReport
from symserver.doctor.stored import StoresToAsk
from symserver.local_files.local_file import LocalFile, read_local_file


def examine_file(path: str, stores: StoresToAsk, store_command: str) -> DoctorReport:
    file, name = read_local_file(path), os.path.realpath(path)
    adviser = Adviser(store_command, InstalledPackages("", [name]))
    return DoctorReport([_describe(file, name, None, stores, adviser)], [])


def examine_process(pid: int, stores: StoresToAsk, store_command: str) -> DoctorReport:
    process = LiveProcess(pid)
    files = process.files()
    findings = [*process.findings(), *kernel_findings()]
    adviser = Adviser(store_command, InstalledPackages(process.root, [file.name for file in files]))
    modules = [_examine_mapped(file, process.root, stores, adviser) for file in files]
    if any(module.status == "unreadable" for module in modules):
        LiveProcess(pid)  # raises a clearer error if the process has exited meanwhile
    return DoctorReport(modules, findings)


def _examine_mapped(
    mapped: LiveFile, root: str, stores: StoresToAsk, adviser: Adviser
) -> ModuleReport:
    on_disk = None
    if not mapped.is_at_name:
        on_disk = "replaced" if os.path.lexists(root + mapped.name) else "deleted"
    hint = "Only root can read the mapped file. Run doctor as root, or restart the process."
    if mapped.readable_at is not None:
        try:
            file = read_local_file(mapped.readable_at, root, mapped.name)
            return _describe(file, mapped.name, on_disk, stores, adviser)
        except MalformedError as error:
            hint = str(error)
        except OSError as error:
            hint = f"{mapped.readable_at}: {os_cause(error)}"
    return ModuleReport(
        path=path_text(mapped.name), on_disk=on_disk, status="unreadable", hint=path_text(hint)
    )


def _describe(
    file: LocalFile, name: str, on_disk: str | None, stores: StoresToAsk, adviser: Adviser
) -> ModuleReport:
    stored = stores.find(file.build_id) if file.build_id else None
    verdict = adviser.judge(file, None if on_disk else name, stored)
    has = {"dwarf": file.has_dwarf, "symbols": file.has_symbols}
    return ModuleReport(
        path=path_text(name),
        build_id=file.build_id,
        contains=[part for part in has if has[part]],
        held=None if stored is None else list(stored.parts),
        on_disk=on_disk,
        status=verdict.status,
        hint=verdict.hint and path_text(verdict.hint),
    )
