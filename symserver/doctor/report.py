"""What `doctor --json` prints. `docs/doctor.md` explains each field."""

import msgspec


class _ReportPart(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    pass


class HostFinding(_ReportPart, frozen=True):
    code: str
    hint: str


class ModuleReport(_ReportPart, frozen=True, kw_only=True):
    path: str
    build_id: str | None = None
    contains: list[str] | None = None
    held: list[str] | None = None  # the parts that are stored, or None if that is not known
    on_disk: str | None = None
    status: str
    hint: str | None = None


class DoctorReport(_ReportPart, frozen=True):
    modules: list[ModuleReport]
    findings: list[HostFinding]
