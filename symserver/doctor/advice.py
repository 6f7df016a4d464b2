"""Chooses the one thing to do about a module."""

import shlex
from typing import NamedTuple

from indexer.elf.local import open_elf
from symserver.doctor.packages import InstalledPackages
from symserver.doctor.stored import StoredParts
from symserver.local_files.local_file import LocalFile

_SEARCHED_BYTES = 32 << 20
_ID_FLAGS = {
    "rust": "Link it with a build-id: RUSTFLAGS='-C link-arg=-Wl,--build-id'.",
    "": "Link it with -Wl,--build-id.",
}
_DEBUG_FLAGS = {
    "rust": "set `debug = true` under [profile.release] in Cargo.toml, with no `strip`",
    "": "build it with -g",
}


class Advice(NamedTuple):
    status: str
    hint: str | None = None


class Adviser:
    def __init__(self, store_command: str, packages: InstalledPackages) -> None:
        """`store_command` is the command that adds a file to the server or store in question."""
        self._store_command = store_command
        self._packages = packages

    def judge(self, file: LocalFile, name: str | None, stored: StoredParts | None) -> Advice:
        """`name` is where the file is installed, or None if it was deleted or replaced."""
        language = _language(file.path)
        if file.build_id is None:
            return Advice("no_build_id", _ID_FLAGS.get(language, _ID_FLAGS[""]))
        known = stored or StoredParts()
        if known.conflict:
            return Advice(
                "conflict",
                "Stored files with different code claim this build-id, so answers may be wrong."
                f" Delete the build, then run {self._store(file.path)}.",
            )
        # Go keeps its lines in a table that survives stripping.
        if known.has_lines or (language == "go" and "executable" in known.parts):
            return self._judge_stored(file, known)
        if file.leads_to_dwarf or language == "go":
            command = self._store(file.path, *file.companions)
            if stored is None:
                return Advice("unknown", f"Unless the server has it, run {command}.")
            return Advice("not_stored", f"Run {command}.")
        fix = self._find_debug_info(file, name, language)
        if stored is None:
            return Advice("unknown", f"Nothing, if the server has its debug file. If not: {fix}")
        return Advice("no_debug_info", fix)

    def _judge_stored(self, file: LocalFile, stored: StoredParts) -> Advice:
        if "dwz" in stored.missing_companions:
            command = self._store(*file.supplements or ["DWZ-FILE"])
            return Advice("missing_dwz", f"Names are in a dwz file. Run {command}.")
        if stored.missing_companions:
            command = self._store(*file.supplements or ["DWO-OR-DWP-FILES"])
            return Advice("missing_split_dwarf", f"It has split DWARF. Run {command}.")
        if "executable" not in stored.parts:
            command = self._store(file.path if _has_code(file.path) else "EXECUTABLE")
            hint = f"Unwinding and profiles need the executable too. Run {command}."
            return Advice("needs_executable", hint)
        return Advice("ready")

    def _find_debug_info(self, file: LocalFile, name: str | None, language: str) -> str:
        if name is None:
            return (
                f"Run {self._store('DEBUG-FILE')} for this old build, or restart the process"
                " and ask again."
            )
        if install := self._packages.install_advice(name):
            return f"Run {install}, then {self._store('/usr/lib/debug', file.path)}."
        return (
            f"If you have this build's debug file, run {self._store('DEBUG-FILE')}. Otherwise"
            f" {_DEBUG_FLAGS[language]}, and store the result before it is stripped."
        )

    def _store(self, *paths: str) -> str:
        return f"`{self._store_command} {shlex.join(paths)}`"


def _has_code(path: str) -> bool:
    with open_elf(path) as elf:
        return not elf.sections or any(s.is_code and s.has_content for s in elf.sections)


def _language(path: str) -> str:
    """Returns "go" or "rust", which need advice of their own, and "" for other languages."""
    with open_elf(path) as elf:
        if elf.section(".gopclntab") or elf.section(".data.rel.ro.gopclntab"):
            return "go"
        # Panic messages name the standard library's sources, also in a stripped file.
        for name, mark in ((".comment", b"rustc version"), (".rodata", b"/rustc/")):
            section = elf.section(name)
            if section and mark in elf.stored(section).read(0, min(section.size, _SEARCHED_BYTES)):
                return "rust"
    return ""
