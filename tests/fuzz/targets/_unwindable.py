"""Libraries of a few kilobytes, whose call frame information has every kind of rule."""

import struct

from tests.support.tools import run, write_files

_SOURCE = r"""
int ext(volatile char *);
int leaf(int x) { return x + 1; }
int framed(int n) { volatile char sized[n]; return ext(sized) + n; }
int plain(int n) { volatile char pad[40]; return n ? ext(pad) + ext(pad) : 0; }
__asm__(".text\n.cfi_startproc\n.cfi_signal_frame\n"
        ".cfi_personality 0x1b, here\n.cfi_lsda 0x1b, here\n"
        "here: nop\n.cfi_remember_state\n.cfi_register 3, 1\n.cfi_undefined 2\n"
        ".cfi_escape 0x10, 1, 2, 0x38, 0x1c\n"  /* expression: lit8 minus */
        ".cfi_escape 0x16, 0, 9, 0x12, 0x06, 0x28, 1, 0, 0x96, 0x09, 3, 0x26\n"
        "nop\nnop\nnop\n.cfi_escape 0x0f, 4, 0x77, 8, 0x23, 8\n"  /* def_cfa_expression */
        "nop\nnop\nnop\n.cfi_restore_state\n.cfi_same_value 3\n.cfi_escape 0x14, 2, 1\n"
        "nop\nnop\nnop\n.cfi_endproc");
"""
FLAGS = {
    "x86_64": "--target=x86_64-linux-gnu",
    "i386": "--target=i386-linux-gnu",
    "aarch64": "--target=aarch64-linux-gnu -mbranch-protection=pac-ret",
}


def library(directory, architecture, *flags):
    write_files(directory, {"unwindable.c": _SOURCE})
    run(
        *("clang-19", "-O1", "-shared", "-fPIC", "-nostdlib", "-fuse-ld=lld"),
        *("-Wl,--build-id,-z,norelro,--hash-style=sysv", *FLAGS[architecture].split(), *flags),
        *("unwindable.c", "-o", "unwindable.so"),
        cwd=directory,
    )
    return (directory / "unwindable.so").read_bytes()


def stack_of_returns(code, base, size, word_size):
    """Words that point into `code`, a segment of a file that is mapped at `base`."""
    count = size // word_size
    words = [base + code.offset + 1 + 12 * number % code.size for number in range(count)]
    return struct.pack(f"<{count}{'Q' if word_size == 8 else 'I'}", *words)
