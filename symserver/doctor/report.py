"""What `doctor --json` prints. `docs/reference/doctor.md` explains each field."""

from enum import StrEnum

import msgspec

from symserver.wire.inventory.fetching import FileAvailability


class _ReportPart(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    pass


class HostFinding(_ReportPart, frozen=True):
    code: str
    hint: str


class Outlook(StrEnum):
    """What it takes to make a file ready. The summary has a line for each."""

    READY = "ready"
    OFFERED = "offered"
    TO_UPLOAD = "to_upload"
    NOT_TO_BE_HAD = "not_to_be_had"
    TO_FIX = "to_fix"
    UNKNOWN = "unknown"


class ModuleReport(_ReportPart, frozen=True, kw_only=True):
    path: str
    root: str | None = None
    build_id: str | None = None
    content_id: str | None = None  # of a program or library that has no build-id
    package: str | None = None
    version: str | None = None
    architecture: str | None = None
    contains: list[str] | None = None
    held: list[str] | None = None  # the parts that are stored, or None if that is not known
    offers: list[FileAvailability] = []
    on_disk: str | None = None
    status: str
    outlook: Outlook
    hint: str | None = None


class PackageReport(_ReportPart, frozen=True):
    """Those files of one package that have the same outlook."""

    name: str
    outlook: Outlook
    files: int
    version: str | None = None
    architecture: str | None = None


class ProcessCounts(_ReportPart, frozen=True):
    read: int
    unreadable: int


class FetchCounts(_ReportPart, frozen=True):
    builds_fetched: int
    files_uploaded: int


class DoctorReport(_ReportPart, frozen=True):
    modules: list[ModuleReport]
    findings: list[HostFinding]
    packages: list[PackageReport] = []
    processes: ProcessCounts | None = None
    fetched: FetchCounts | None = None
    next_step: str | None = None
