"""A live process, as /proc shows it."""

import contextlib
import os
import re
from collections.abc import Iterator
from typing import NamedTuple

from indexer.base.errors import Error
from symserver.doctor.report import HostFinding
from symserver.local_files.recorded_files import DELETED_SUFFIX
from symserver.process.maps import parse_maps
from symserver.process.model import ProcessMapping


class ProcessDeniedError(Error):
    """This user may not read the process."""


class LiveFile(NamedTuple):
    name: str  # its path as the process sees it
    readable_at: str | None  # a path from which we can read the very file that is mapped
    is_at_name: bool  # false if it has since been deleted or replaced


class LiveProcess:
    def __init__(self, pid: int) -> None:
        self._pid = pid
        self._directory = f"/proc/{pid}"
        try:
            self._status = _read(f"{self._directory}/status")
            self._maps = self._read_maps()
        except (FileNotFoundError, ProcessLookupError):
            raise Error(
                f"there is no process {pid}: it has exited, or that is its PID inside a container."
                " Its maps are gone, so give doctor the program's file instead"
            ) from None
        except PermissionError:
            raise ProcessDeniedError(
                f"may not read process {pid}: run doctor as its user or as root"
            ) from None
        if not self._maps:
            if re.search(r"(?m)^State:\s+[ZX]", self._status):
                raise Error(
                    f"process {pid} has exited, and its maps are gone:"
                    " give doctor the program's file instead"
                )
            raise Error(f"process {pid} maps nothing: it is a kernel thread, or is exiting")
        self.root = f"{self._directory}/root"
        self._chroot = _link(self.root).rstrip("/")
        if not self._chroot and not self._has_own("mnt"):
            self.root = ""  # it sees our own files, whose plain paths still work after it exits

    def files(self) -> list[LiveFile]:
        """The mapped files that have code, with the program first."""
        found: dict[tuple[str, int], ProcessMapping] = {}
        for entry, inode in self._maps:
            if entry.path.startswith("/"):
                found.setdefault((entry.path, inode), entry)
        program = _link(f"{self._directory}/exe")
        ordered = sorted(found.items(), key=lambda item: item[1].path != program)
        return [self._locate(entry, inode) for (_, inode), entry in ordered]

    def findings(self) -> Iterator[HostFinding]:
        pids = re.search(r"(?m)^NSpid:(.*)", self._status)
        if pids and len(pids[1].split()) > 1:
            inner = pids[1].split()[-1]
            yield HostFinding(
                "pid_namespace",
                f"In its own PID namespace it is process {inner}. Its logs and any"
                f" /tmp/perf-{inner}.map use that number; tools out here need {self._pid}.",
            )
        if self._has_own("mnt"):
            yield HostFinding(
                "mount_namespace",
                f"Its paths are those of its own mount namespace. From here they lie under"
                f" {self.root}, and the same path without that may be another build.",
            )

    def _read_maps(self) -> list[tuple[ProcessMapping, int]]:
        """The executable mappings, each with its inode."""
        text = _read(f"{self._directory}/maps")
        if not text:  # the first thread may have exited before the others
            for thread in os.listdir(f"{self._directory}/task"):
                if text := _read(f"/proc/{thread}/maps"):
                    self._directory = f"/proc/{thread}"
                    break
        lines = re.findall(r"(?m)^\S+ ..x.*", text)
        return [(entry, int(line.split()[4])) for line in lines for entry in parse_maps([line])]

    def _has_own(self, namespace: str) -> bool:
        theirs = _link(f"{self._directory}/ns/{namespace}")
        return bool(theirs) and theirs != _link(f"/proc/self/ns/{namespace}")

    def _locate(self, entry: ProcessMapping, inode: int) -> LiveFile:
        name = entry.path.removesuffix(DELETED_SUFFIX).replace("\\012", "\n")
        if name.startswith(f"{self._chroot}/"):
            name = name.removeprefix(self._chroot)
        is_deleted = entry.path.endswith(DELETED_SUFFIX)
        # Only map_files is sure to be the mapped file, but it needs privileges.
        mapped = f"{self._directory}/map_files/{entry.start:x}-{entry.end:x}"
        inode = _inode(mapped) or inode
        if not is_deleted and _inode(self.root + name) == inode:
            return LiveFile(name, self.root + name, True)
        ways = (mapped, f"{self._directory}/exe")
        return LiveFile(name, next((way for way in ways if _inode(way) == inode), None), False)


def other_process_ids() -> list[int]:
    pids = {int(name) for name in os.listdir("/proc") if name.isdecimal()}
    return sorted(pids - {os.getpid()})


def kernel_findings() -> Iterator[HostFinding]:
    with contextlib.suppress(OSError), open("/proc/kallsyms", "rb") as kallsyms:
        rows = (line.split() for line in kallsyms)
        # Only a function at 0 shows that addresses are hidden: per-CPU variables may be there.
        address = next((row[0] for row in rows if row[1:2] in ([b"T"], [b"t"])), b"1")
        if not address.strip(b"0"):
            level = _read("/proc/sys/kernel/kptr_restrict").strip()
            fix = "Record as root, or with CAP_SYSLOG"
            if level == "2":
                fix = "Run `sysctl kernel.kptr_restrict=1`, and record as root"
            yield HostFinding(
                "kptr_restrict",
                f"/proc/kallsyms hides its addresses from you (kernel.kptr_restrict is {level}),"
                f" so kernel frames stay hex. {fix}.",
            )


def _read(path: str) -> str:
    with open(path, "rb") as file:
        return os.fsdecode(file.read())


def _link(path: str) -> str:
    with contextlib.suppress(OSError):
        return os.readlink(path)
    return ""


def _inode(path: str) -> int | None:
    with contextlib.suppress(OSError):
        return os.stat(path).st_ino
    return None
