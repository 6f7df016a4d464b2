"""Collects the files to examine: from paths, directories, packages and processes."""

import contextlib
import functools
import os
import re
import stat
from collections import defaultdict
from collections.abc import Iterable

from msgspec.structs import replace

from indexer.base.errors import Error, MalformedError, os_cause
from indexer.base.text import path_text
from indexer.elf.file import ET_CORE, ET_REL, MAGIC
from indexer.elf.local import open_elf
from indexer.inputs.options import ScanOptions
from symserver.doctor.packages import InstalledPackages
from symserver.doctor.process import (
    LiveFile,
    LiveProcess,
    ProcessDeniedError,
    kernel_findings,
    other_process_ids,
)
from symserver.doctor.report import HostFinding, ProcessCounts
from symserver.doctor.root import Root
from symserver.doctor.specimen import Specimen, UnreadableFile, read_specimen
from symserver.summaries import count

_NEEDS_ROOT = "Only root can read the mapped file. Run doctor as root, or restart the process."


class Inventory:
    def __init__(self) -> None:
        self.files: list[Specimen | UnreadableFile] = []
        self.findings: list[HostFinding] = []
        self.processes: ProcessCounts | None = None
        self._seen: set[tuple[int, int]] = set()  # the device and inode of each file

    @property
    def specimens(self) -> list[Specimen]:
        return [file for file in self.files if isinstance(file, Specimen)]

    def add_file(self, path: str) -> None:
        self.files.append(read_specimen(path, Root(), os.path.realpath(path)))
        self._seen.add(_identity(path))

    def add_directory(self, path: str, options: ScanOptions) -> None:
        """A directory with a package database is taken for the root of another system."""
        top = os.path.realpath(path)
        root = Root(top.rstrip("/"))
        self.add_tree(top, root if InstalledPackages(root).has_database else Root(), options)

    def add_tree(self, top: str, root: Root, options: ScanOptions) -> None:
        from indexer.inputs.tree import walk  # it loads the store, which one file does not need

        kernel_made = re.compile(rf"^{re.escape(root.directory)}/(proc|sys|dev)$")
        options = replace(options, exclude=(*options.exclude, kernel_made))
        listed = (file.path for each in walk(top, options, os.devnull) for file in each.files)
        self._add_found(root, sorted(listed))

    def add_installed(self, path: str, since: float) -> None:
        """Adds the files of the packages that were installed under that root since then."""
        root = Root(os.path.realpath(path).rstrip("/"))
        packages = InstalledPackages(root)
        if not packages.has_database:
            raise Error(f"{path} has neither dpkg's database nor rpm's rpmdb.sqlite")
        resolved = functools.cache(lambda directory: os.path.realpath(root.locate(directory + "/")))
        for _, names in packages.since(since):
            parts = (name.rpartition("/") for name in names if "\0" not in name)
            places = (os.path.join(resolved(directory), base) for directory, _, base in parts)
            self._add_found(root, filter(_is_regular, places))

    def add_process(self, pid: int) -> None:
        process = LiveProcess(pid)
        files = [_read_mapped(mapped, Root(process.root)) for mapped in process.files()]
        if any(isinstance(file, UnreadableFile) for file in files):
            LiveProcess(pid)  # raises a clearer error if the process has exited meanwhile
        self.files += files
        self.findings += [*process.findings(), *kernel_findings()]

    def add_running(self) -> None:
        read = denied = 0
        roots = {_identity("/"): Root()}
        unreadable: dict[tuple[Root, str], UnreadableFile] = {}
        for pid in other_process_ids():
            try:
                process = LiveProcess(pid)
                # A service may have a mount namespace of its own, and yet this machine's packages.
                root = roots.setdefault(_identity(f"{process.root}/"), Root(process.root))
                failed = self._add_mapped(process, root)
                if failed:
                    LiveProcess(pid)  # raises if the cause is that the process has exited
            except (ProcessDeniedError, PermissionError):
                denied += 1
            except (Error, OSError):
                continue  # it is a kernel thread, or has exited
            else:
                read += 1
                unreadable |= {(root, file.name): file for file in failed}
        self.files += unreadable.values()
        self.processes = ProcessCounts(read, denied)
        if denied:
            hint = f"{denied:,} of {read + denied:,} processes could not be read. Run it as root."
            self.findings.append(HostFinding("processes_unreadable", hint))
        self.findings += kernel_findings()

    def find_owners(self) -> None:
        by_root: dict[Root, list[Specimen]] = defaultdict(list)
        for specimen in self.specimens:
            by_root[specimen.root].append(specimen)
        for root, specimens in by_root.items():
            try:
                owners = InstalledPackages(root).owners(each.name for each in specimens)
            except MalformedError as error:
                hint = f"{error}. So the packages of {count(len(specimens), 'file')} are not known."
                self.findings.append(HostFinding("packages_unreadable", path_text(hint)))
                continue
            for specimen in specimens:
                specimen.owner = owners.get(specimen.name)

    def _add_found(self, root: Root, paths: Iterable[str]) -> None:
        """Passes over all but programs, libraries and kernel modules."""
        for path in paths:
            name = path.removeprefix(root.directory)
            try:
                if _is_loadable(path) and (identity := _identity(path)) not in self._seen:
                    self._seen.add(identity)
                    if (specimen := read_specimen(path, root, name)).has_code:
                        self.files.append(specimen)
            except FileNotFoundError:
                continue
            except OSError as error:
                self.files.append(UnreadableFile(name, root, os_cause(error)))
            except MalformedError as error:
                self.files.append(UnreadableFile(name, root, str(error).removeprefix(f"{path}: ")))

    def _add_mapped(self, process: LiveProcess, root: Root) -> list[UnreadableFile]:
        """Returns the files that could not be read, which a later process may give a way to."""
        failed = []
        for mapped in process.files():
            identity = None
            if mapped.readable_at is not None:
                with contextlib.suppress(OSError):
                    identity = _identity(mapped.readable_at)
                    # What is not ELF is the memory of a JIT, or a device.
                    if identity in self._seen or not is_elf(mapped.readable_at):
                        continue
            file = _read_mapped(mapped, root)
            if isinstance(file, UnreadableFile):
                failed.append(file)
            elif identity is not None:
                self._seen.add(identity)
                self.files.append(file)
        return failed


def _read_mapped(mapped: LiveFile, root: Root) -> Specimen | UnreadableFile:
    on_disk = None
    if not mapped.is_at_name:
        on_disk = "replaced" if os.path.lexists(root.directory + mapped.name) else "deleted"
    cause = _NEEDS_ROOT
    if mapped.readable_at is not None:
        try:
            return read_specimen(mapped.readable_at, root, mapped.name, on_disk)
        except MalformedError as error:
            cause = str(error)
        except OSError as error:
            cause = f"{mapped.readable_at}: {os_cause(error)}"
    return UnreadableFile(mapped.name, root, cause, on_disk)


def _identity(path: str) -> tuple[int, int]:
    status = os.stat(path)
    return status.st_dev, status.st_ino


def _is_regular(path: str) -> bool:
    with contextlib.suppress(OSError):
        return stat.S_ISREG(os.lstat(path).st_mode)
    return False


def is_elf(path: str) -> bool:
    if not stat.S_ISREG(os.stat(path).st_mode):  # opening a FIFO or a device may block or act on it
        return False
    with open(path, "rb", buffering=0) as file:
        return file.read(len(MAGIC)) == MAGIC


def _is_loadable(path: str) -> bool:
    if not is_elf(path):
        return False
    with open_elf(path) as elf:
        return elf.type != ET_CORE and (elf.type != ET_REL or path.endswith(".ko"))
