"""Chooses the one thing to do about a module."""

import shlex
from typing import NamedTuple

from indexer.base.text import format_size
from symserver.doctor.packages import InstalledPackages
from symserver.doctor.report import Outlook
from symserver.doctor.specimen import Specimen
from symserver.doctor.stored import Standing
from symserver.wire.inventory.fetching import FileAvailability, FileState

_GO_ID_FLAG = (
    "`go build -ldflags=-B=gobuildid`, or before Go 1.22"
    " `go build -ldflags=-B=0x$(openssl rand -hex 20)`"
)
_ID_FLAGS = {
    "rust": "Link it with a build-id: RUSTFLAGS='-C link-arg=-Wl,--build-id'.",
    "go": f"Link it with a build-id: {_GO_ID_FLAG}, and without an empty -buildid=.",
    "": "Link it with -Wl,--build-id.",
}
_NEEDS_GNU_ID = (
    "It has only Go's own build id, and gdb, delve and perf ask by a GNU build-id."
    f" Link one in with {_GO_ID_FLAG}."
)
_DEBUG_FLAGS = {
    "rust": "set `debug = true` under [profile.release] in Cargo.toml, with no `strip`",
    "": "build it with -g",
}


class Advice(NamedTuple):
    status: str
    outlook: Outlook
    hint: str | None = None


class Adviser:
    """Advises on the files of one root."""

    def __init__(self, store_command: str, packages: InstalledPackages, image: str | None) -> None:
        """`store_command` is the command that adds a file to the server or store in question."""
        self._store_command = store_command
        self._packages = packages
        self._image = image

    def judge(self, specimen: Specimen, standing: Standing | None) -> Advice:
        """`standing` is None if no server could say."""
        advice = self._judge(specimen, standing)
        if not specimen.has_only_go_id:
            return advice
        if advice.status == "ready":
            return Advice("no_gnu_build_id", Outlook.TO_FIX, _NEEDS_GNU_ID)
        return advice._replace(hint=f"{advice.hint} {_NEEDS_GNU_ID}")

    def _judge(self, specimen: Specimen, standing: Standing | None) -> Advice:
        file = specimen.file
        # Go keeps its lines in a table that survives stripping.
        is_go = specimen.is_go
        command = self._store(file.path, *file.companions)
        if file.build_id is None and (advice := _judge_without_id(specimen, standing, command)):
            return advice
        if standing is None:
            hint = f"Unless the server has it, run {command}."
            if not (file.leads_to_dwarf or is_go):
                fix = self._find_debug_info(specimen)
                hint = f"Nothing, if the server has its debug file. Otherwise it needs one. {fix}"
            return Advice("unknown", Outlook.UNKNOWN, hint)
        if standing.conflict:
            hint = (
                "Stored files with different code claim this build-id, so answers may be wrong."
                f" Delete the build, then run {self._store(file.path)}."
            )
            return Advice("conflict", Outlook.TO_FIX, hint)
        if standing.has_lines or (is_go and "executable" in standing.parts):
            return self._judge_stored(specimen, standing)
        if standing.debuginfo.state == FileState.OFFERED:
            return _offered("debug file", standing.debuginfo)
        if file.leads_to_dwarf or is_go:
            return Advice("not_stored", Outlook.TO_UPLOAD, f"Run {command}.")
        reason = standing.debuginfo.reason
        if standing.debuginfo.state == FileState.FAILED:
            hint = f"Try again later, since its debug file may be where this failed: {reason}"
            return Advice("unknown", Outlook.UNKNOWN, hint)
        fix = self._find_debug_info(specimen)
        if reason:
            hint = f"Try --fetch first, since {reason}. That may bring no debug file. {fix}"
            return Advice("no_debug_info", Outlook.UNKNOWN, hint)
        return Advice("no_debug_info", Outlook.NOT_TO_BE_HAD, fix)

    def _judge_stored(self, specimen: Specimen, standing: Standing) -> Advice:
        file = specimen.file
        outlook = Outlook.TO_UPLOAD if file.supplements else Outlook.NOT_TO_BE_HAD
        if standing.missing_dwz is not None:
            if standing.dwz.state == FileState.OFFERED:
                return _offered("dwz file", standing.dwz)
            command = self._store(*file.supplements or ["DWZ-FILE"])
            return Advice("missing_dwz", outlook, f"Names are in a dwz file. Run {command}.")
        if standing.lacks_split_dwarf:
            command = self._store(*file.supplements or ["DWO-OR-DWP-FILES"])
            return Advice("missing_split_dwarf", outlook, f"It has split DWARF. Run {command}.")
        if "executable" in standing.parts:
            return Advice("ready", Outlook.READY)
        if standing.executable.state == FileState.OFFERED:
            return _offered("executable", standing.executable)
        command = self._store(file.path if specimen.has_code else "EXECUTABLE")
        return Advice(
            "needs_executable",
            Outlook.TO_UPLOAD if specimen.has_code else Outlook.NOT_TO_BE_HAD,
            f"Unwinding and profiles need the executable too. Run {command}.",
        )

    def _find_debug_info(self, specimen: Specimen) -> str:
        upload = f"`{self._store_command} DEBUG-FILE`"
        if specimen.on_disk:
            return f"Run {upload} for this old build, or restart the process and ask again."
        if install := self._packages.install_advice(specimen.name, specimen.owner):
            if self._image:
                return f"Build the image with {install}, then run {self._store()}."
            return f"Run {install}, then {self._store('/usr/lib/debug', specimen.file.path)}."
        flags = _DEBUG_FLAGS[specimen.find_language()]
        return (
            f"If you have this build's debug file, run {upload}. Otherwise"
            f" {flags}, and store the result before it is stripped."
        )

    def _store(self, *paths: str) -> str:
        # An image's files are on disk only while doctor runs. A placeholder is in capitals.
        if self._image and not (paths and paths[0].isupper()):
            paths = (self._image,)
        return f"`{self._store_command} {shlex.join(paths)}`"


def _judge_without_id(specimen: Specimen, standing: Standing | None, command: str) -> Advice | None:
    """Returns None once this very file is stored, since it is then judged as any other is."""
    is_stored = standing is not None and specimen.sha256 in standing.digests
    if standing and (standing.conflict or (standing.digests and not is_stored)):
        hint = (
            f"Another stored file has its content id. Delete the build {specimen.content_id}, then"
            f" run {command}. {_ID_FLAGS[specimen.find_language()]}"
        )
        return Advice("conflict", Outlook.TO_FIX, hint)
    if is_stored:
        return None
    relink = _ID_FLAGS[specimen.find_language()]
    if specimen.content_id is None:
        return Advice("no_build_id", Outlook.TO_FIX, relink)
    hint = f"Run {command}, and it is found by its name. Debuggers need a build-id. {relink}"
    return Advice("no_build_id", Outlook.TO_UPLOAD if standing else Outlook.TO_FIX, hint)


def _offered(what: str, offer: FileAvailability) -> Advice:
    place = f"at {offer.upstream}"
    if offer.package:
        size = f" ({format_size(offer.size)})" if offer.size else ""
        place = f"in {offer.package} {offer.version}{size} of {offer.repository}"
    hint = f"Its {what} is {place}. It is fetched when it is first needed, or now with --fetch."
    return Advice("offered", Outlook.OFFERED, hint)
