"""Where a build's code lies, and what its instructions say about an address."""

from indexer.arch.model import UnwindableArchitecture
from indexer.elf.file import ET_DYN, ET_REL, ElfFile
from indexer.elf.identity import has_code
from indexer.elf.layout import Area, CodeLayout, origin_of, read_layout
from indexer.tables.probes.model import PAGE_SIZE, SPACE, Probe
from indexer.tables.probes.module_sections import module_sections
from indexer.tables.symbols import code_map

_KERNEL_SECTIONS = {".altinstructions", "__ksymtab", "__ex_table"}


class Code:
    def __init__(
        self,
        layout: CodeLayout,
        architecture: UnwindableArchitecture | None = None,
        executable: ElfFile | None = None,
        *,
        is_kernel: bool,
        is_position_independent: bool = False,
        module_sections: dict[str, int] | None = None,
    ) -> None:
        """`architecture` is None for a processor whose calls we cannot recognise."""
        self.layout = layout
        self.areas = code_map(layout)
        self.architecture = architecture
        self.executable = executable
        self.is_kernel = is_kernel
        self.is_position_independent = is_position_independent
        self.module_sections = module_sections
        self.is_readable = executable is not None and architecture is not None
        trampolines = architecture.signal_trampolines if architecture else ()
        self._trampolines = tuple(each.code for each in trampolines)
        self._context_exits = tuple(architecture.context_exits if architecture else ())
        self._longest_known = max(map(len, self._trampolines + self._context_exits), default=0)
        self._page = 0, b""  # an address, and the code there that was read last

    def holds(self, address: int) -> bool:
        return 0 <= address < SPACE and bool(self.areas.find(address))

    def area_at(self, address: int) -> Area | None:
        return next((a for a in self.layout.code if 0 <= address - a.address < a.size), None)

    def can_place(self, probe: Probe) -> bool:
        if probe.kind == "file_offset":
            return self.layout.loads is not None
        return probe.kind == "image_offset" or (
            probe.kind == "virtual" and not self.layout.is_run_time
        )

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
        at, page = self._page
        if start >= at and end <= at + len(page) and at <= inside < at + len(page):
            return page[start - at : end - at]
        for load in self.layout.loads or ():
            if self.executable and 0 <= inside - load.address < load.size:
                first, last = max(start - load.address, 0), min(end - load.address, load.size)
                source = self.executable.source
                found = source.read(load.offset + first, max(last - first, 0))
                if found:  # what follows in the same page is at hand, and likely to be asked next
                    page_start, data = source.page(load.offset + first)
                    rest = data[load.offset + first - page_start :][:PAGE_SIZE]
                    self._page = load.address + first, bytes(rest[: load.size - first])
                return found
        return b""

    def follows_call(self, address: int) -> bool | None:
        if not self.is_readable or self.architecture is None:
            return None
        before = self.read(address - self.architecture.longest_call, address, address - 1)
        if self.ends_in_call(before, address):
            return True
        # A kernel turns nops into calls, and calls into shorter ones, as it boots.
        is_excused = self.is_kernel or self.is_context_exit(address)
        return None if is_excused else False

    def ends_in_call(self, before: bytes, address: int) -> bool:
        """`before` has the bytes that precede the address."""
        calls = self.architecture.calls_ending_at(before, address) if self.architecture else ()
        # A kernel module's calls have no targets until it is loaded.
        return any(
            c.target is None or self.layout.relocatable or self.holds(c.target) for c in calls
        )

    def is_trampoline(self, address: int) -> bool:
        return self._code_at(address).startswith(self._trampolines)

    def is_context_exit(self, address: int) -> bool:
        return self._code_at(address).startswith(self._context_exits)

    def _code_at(self, address: int) -> bytes:
        return self.read(address, address + self._longest_known, address)

    @property
    def why_unreadable(self) -> str | None:
        """Why the instructions cannot show that an address follows no call, if they cannot."""
        if self.is_kernel:
            return "a kernel rewrites its calls as it runs"
        if self.architecture is None:
            return "calls are recognised only on x86-64, i386 and AArch64"
        return None if self.executable else "only the build's debug file is at hand, not its code"


def code_of(elf: ElfFile) -> Code:
    """Takes the build's executable if there is one, and otherwise its debug file."""
    executable = elf if has_code(elf) else None
    known = elf.architecture
    return Code(
        read_layout(elf, executable),
        known if isinstance(known, UnwindableArchitecture) else None,
        executable,
        is_kernel=elf.type == ET_REL or any(s.name in _KERNEL_SECTIONS for s in elf.sections),
        is_position_independent=elf.type == ET_DYN,
        module_sections=module_sections(elf) if elf.type == ET_REL else None,
    )
