"""Where a build's code lies, and what its instructions say about an address."""

from indexer.arch.model import UnwindableArchitecture
from indexer.elf.file import ET_REL, ElfFile
from indexer.elf.layout import Area, origin_of, read_layout
from indexer.tables.probes.model import SPACE, Probe
from indexer.tables.symbols import code_map

_ET_DYN = 3
_KERNEL_SECTIONS = {".altinstructions", "__ksymtab", "__ex_table"}


class Code:
    def __init__(self, primary: ElfFile, executable: ElfFile | None) -> None:
        """`primary` is any file of the build. Without `executable`, no instruction can be read."""
        self.layout = read_layout(primary, executable)
        self.is_kernel = primary.type == ET_REL or any(
            section.name in _KERNEL_SECTIONS for section in primary.sections
        )
        self.is_position_independent = primary.type == _ET_DYN
        known = primary.architecture
        self.architecture = known if isinstance(known, UnwindableArchitecture) else None
        self.is_readable = executable is not None and self.architecture is not None
        self.executable = executable
        self._areas = code_map(self.layout)

    def holds(self, address: int) -> bool:
        return 0 <= address < SPACE and bool(self._areas.find(address))

    def area_at(self, address: int) -> Area | None:
        return next((a for a in self.layout.code if 0 <= address - a.address < a.size), None)

    def can_place(self, probe: Probe) -> bool:
        is_unmapped = probe.kind == "file_offset" and self.layout.loads is None
        return probe.kind != "runtime" and not is_unmapped

    def place(self, probe: Probe) -> int | None:
        """The address, as symbols count it, of a probe with no symbol; None if it is not loaded."""
        if probe.kind == "file_offset":
            # A return address may lie just past the end of the segment that has its call.
            offset = probe.offset - probe.is_return
            loads = (s for s in self.layout.loads or () if 0 <= offset - s.offset < s.size)
            return next((load.address + probe.offset - load.offset for load in loads), None)
        base = self.layout.image_base if probe.kind == "image_offset" else 0
        return origin_of(self.layout) + base + probe.offset

    def return_address(self, stepped_back: int) -> int:
        """Undoes a step of one byte or, where all instructions have one size, of one of those."""
        alignment = self.architecture.instruction_alignment if self.architecture else 1
        return stepped_back - stepped_back % alignment + alignment

    def read(self, start: int, end: int, inside: int) -> bytes:
        """The bytes from `start` up to `end`, as far as they are in the segment of `inside`."""
        for load in self.layout.loads or ():
            if self.executable and 0 <= inside - load.address < load.size:
                first, last = max(start - load.address, 0), min(end - load.address, load.size)
                return self.executable.source.read(load.offset + first, max(last - first, 0))
        return b""

    def follows_call(self, address: int) -> bool | None:
        if not self.is_readable or self.architecture is None:
            return None
        before = self.read(address - self.architecture.longest_call, address, address - 1)
        if self.ends_in_call(before, address):
            return True
        # A kernel turns nops into calls, and calls into shorter ones, as it boots.
        return None if self.is_kernel else False

    def ends_in_call(self, before: bytes, address: int) -> bool:
        """`before` has the bytes that precede the address."""
        calls = self.architecture.calls_ending_at(before, address) if self.architecture else ()
        # A kernel module's calls have no targets until it is loaded.
        return any(
            c.target is None or self.layout.relocatable or self.holds(c.target) for c in calls
        )

    def is_trampoline(self, address: int) -> bool:
        if self.architecture is None:
            return False
        known = [each.code for each in self.architecture.signal_trampolines]
        known += self.architecture.library_trampolines
        here = self.read(address, address + max(map(len, known), default=0), address)
        return here.startswith(tuple(known))

    @property
    def why_unreadable(self) -> str | None:
        """Why the instructions cannot show that an address follows no call, if they cannot."""
        if self.architecture is None:
            return "calls are recognised only on x86-64, i386 and AArch64"
        if self.executable is None:
            return "the build's executable is not at hand, only its debug file"
        return "a kernel rewrites its calls as it runs" if self.is_kernel else None
