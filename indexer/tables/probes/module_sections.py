"""Where Linux puts a kernel module's code sections, from the address that /proc/modules gives.

The kernel packs them in the order of the file, each at its alignment. See `layout_sections` in
kernel/module/main.c.
"""

from collections import Counter

from indexer.arch.s390 import S390
from indexer.elf.file import ElfFile

# The kernel makes these into code, and chooses their sizes, as it loads the module.
_SIZED_WHEN_LOADED = (".plt", ".plt.idx", ".stubs", ".text.ftrace_trampoline")


def module_sections(elf: ElfFile) -> dict[str, int]:
    """The offset of each section, up to the first whose place or size the file does not tell."""
    if elf.architecture is S390:
        # Tables of the kernel's own come first there, and perf gives the address of .text instead.
        return {".text": 0}
    offsets: dict[str, int] = {}
    end = 0
    for section in elf.sections:
        # Code for unloading is left out by a kernel that cannot unload modules.
        if section.name in _SIZED_WHEN_LOADED or (
            section.is_code and section.name.startswith(".exit")
        ):
            break
        if section.is_code and not section.name.startswith(".init"):
            offsets[section.name] = end + -end % (section.alignment or 1)
            end = offsets[section.name] + section.size
    namesakes = Counter(section.name for section in elf.sections)
    return {name: at for name, at in offsets.items() if namesakes[name] == 1 and at < 1 << 32}
