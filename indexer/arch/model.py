"""The description that each processor's module fills in."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import Literal, TypeAlias

from msgspec import Struct

ALL_BITS = (1 << 64) - 1
SIGINFO_SIZE = 128
NT_FPREGSET = 2
# Takes an address and a size, and raises unless all of those bytes are known.
ReadMemory: TypeAlias = Callable[[int, int], bytes]


class PltStub(Struct):
    address: int
    size: int
    slot: int  # the address of the GOT entry that the stub jumps through


class Plt(Struct, kw_only=True):
    """How to find the stubs in a procedure linkage table, and the relocations that name them."""

    # Takes a section's code, the section's address and, if `needs_got`, the GOT's address.
    find_stubs: Callable[[bytes, int, int | None], Iterator[PltStub]]
    needs_got: bool = False
    # These are numbers because every executable needs them, and pyelftools' names take 15 ms
    # to import. The first are GLOB_DAT and JUMP_SLOT, and the second is IRELATIVE.
    symbol_relocations: tuple[int, ...]
    resolver_relocation: int
    # A regular expression for the part of a stub that stays in `.plt` when `.plt.sec` is used.
    lazy_half: bytes | None = None


class SignalTrampoline(Struct):
    """The code that a signal handler returns to, in the vDSO or in a C library or runtime."""

    name: str  # it is kept with a build's call frame information, so it must not change
    code: bytes
    context_offset: int  # how far struct sigcontext lies above the stack pointer
    context: Sequence[str]  # the first fields of struct sigcontext, one word each


# The offset at which a part of a routine ends, and how a frame in that part is left:
# "frameless" code has changed neither the stack pointer nor a callee-saved register, "outermost"
# code has no caller, and "cloned" code is frameless in the old thread, outermost in the new.
RoutinePart: TypeAlias = tuple[int, Literal["frameless", "outermost", "cloned"]]


class Routine(Struct):
    """A piece of a C library's assembly, which is recognised by its bytes."""

    name: str  # it is kept with a build's call frame information, so it must not change
    start: bytes
    checksum: int | None  # the CRC-32 of all of it, unless the linker changes some of it
    parts: Sequence[RoutinePart]

    @property
    def size(self) -> int:
        return self.parts[-1][0]


class CallInstruction(Struct):
    size: int  # not counting any prefixes
    target: int | None = None  # None for a call through a register or through memory


class Architecture(Struct, frozen=True, eq=False, kw_only=True):
    """What it takes to read the symbols and the DWARF of one processor's ELF files."""

    machine: int  # e_machine in the ELF header
    # What each type of relocation in a debug section does: see relocations.py.
    debug_relocations: Mapping[str | int, tuple[int, int]] = {}
    plt: Plt | None = None
    # The key of pyelftools' table of DWARF register names, if it has one for this processor.
    pyelftools_name: str | None = None
    # The lowest bit of a function's symbol marks Thumb code, and is no part of its address.
    has_thumb_bit: bool = False
    # A function's symbol may be the address of a descriptor in `.opd`, and not of its code.
    has_function_descriptors: bool = False
    # In 64-bit files, the entries of the DT_HASH table take 8 bytes instead of 4.
    has_wide_hash_entries: bool = False
    # In 64-bit files, r_info is a 4-byte symbol number and then 4 bytes that end with the type.
    has_split_relocation_info: bool = False

    def register_name(self, number: int) -> str | None:
        """Names any register that DWARF has a number for, vector registers included."""
        if self.pyelftools_name is None:
            return None
        from elftools.dwarf.descriptions import describe_reg_name  # takes 20 ms

        try:
            name = describe_reg_name(number, self.pyelftools_name, False)
        except IndexError:
            return None
        return None if name == "<none>" else name


class UnwindableArchitecture(Architecture, frozen=True, eq=False, kw_only=True, dict=True):
    """A processor whose stacks can be unwound too. It must be little-endian."""

    name: str  # as requests and JSON output spell it
    title: str  # as messages spell it
    word_size: int
    # The registers that unwinding tracks, by their DWARF numbers in ascending order, gaps allowed.
    registers: dict[int, str]
    # Further values that call frame rules may use, and that not every processor of the kind has.
    # perf's mask has each at the bit of its DWARF number.
    optional_registers: dict[int, str] = {}
    # The registers that a function must preserve for its caller, with how many bytes of each.
    callee_saved: Mapping[int, int]
    # How many bytes of a vector register a function has saved, if its CFI has a rule for it.
    saved_vectors: Mapping[int, int]
    # Registers that have a second number, by that number. A rule may use either.
    aliases: Mapping[int, int] = {}
    pc: int
    sp: int
    frame_pointer: int
    link_register: int | None = None  # where a call leaves the return address, if not on the stack
    # The first fields of the kernel's user_regs_struct, which a core holds for each thread.
    core_registers: Sequence[str]
    # These two take a thread's further notes in a core, by their types. The first gives registers
    # by their DWARF numbers, and the second also takes the thread's `core_registers`.
    vectors_in_notes: Callable[[Mapping[int, bytes]], dict[int, bytes]]
    # How far above the thread pointer thread-local storage may begin. If None, it ends below it.
    thread_locals_above: int | None = None
    thread_pointer: Callable[[Mapping[int, bytes], Mapping[str, int]], int | None]
    # These two take the address of a struct sigcontext. The second tells whether one is there.
    vectors_in_signal_frame: Callable[[ReadMemory, int], dict[int, bytes]]
    is_signal_context: Callable[[ReadMemory, int], bool]
    # The registers by their bits in perf's mask: see Linux's arch/*/include/uapi/asm/perf_regs.h.
    perf_registers: Mapping[int, str]
    # What `uname -m` may print on a system that runs this processor's code.
    uname_machines: Sequence[str]
    signal_trampolines: Sequence[SignalTrampoline] = ()
    routines: Sequence[Routine] = ()
    # The code that makecontext makes a coroutine's function return to, though no call precedes it.
    context_exits: Sequence[bytes] = ()
    # The size of the instructions in glibc's clone that have no CFI, because both threads run them.
    clone_gap: int | None = None
    result_register: int = 0  # where a system call leaves its result
    # Takes the end of each code mapping, and gives the mask that strips a pointer's signature.
    address_mask: Callable[[Iterable[int]], int] = lambda ends: ALL_BITS
    # Takes the bytes that precede an address, and the address. Gives every way to read them as a
    # call that ends exactly there, so a return address always gets at least one. It looks at the
    # last `longest_call` bytes, and takes fewer where the code starts.
    calls_ending_at: Callable[[bytes, int], list[CallInstruction]]
    longest_call: int
    instruction_alignment: int = 1
    # The bits of a pointer to data that are its address. The others may hold a tag.
    data_mask: int = ALL_BITS

    @cached_property
    def tracked(self) -> dict[int, str]:
        """All the registers that unwinding follows, in ascending order."""
        return dict(sorted((self.registers | self.optional_registers).items()))

    @cached_property
    def trampolines_by_context(self) -> dict[int, SignalTrampoline]:
        """One trampoline for each kind of signal frame, by its `context_offset`."""
        return {each.context_offset: each for each in self.signal_trampolines}


def signed(value: int, bits: int) -> int:
    """Reads an unsigned field of that many bits as two's complement."""
    return value - (value >> bits - 1 << bits)
