"""Programs that print their own return addresses, and need no C library to do so."""

import struct
from pathlib import Path
from typing import NamedTuple

from tests.support import tools

COMPILERS = {
    "x86_64": "gcc",
    "i386": "gcc -m32",
    "aarch64": "clang-19 --target=aarch64-linux-gnu -fuse-ld=lld",
}
# The functions that the printed addresses return into, in their order.
CALLERS = ("_start", "outer", "middle", "inner", "inner")
_SOURCE = r"""
#define KEPT __attribute__((noinline))
#pragma GCC visibility push(hidden)
extern char __ehdr_start;
static unsigned long long seen[6];
static int count;
#define NOTE seen[++count] = (unsigned long)__builtin_return_address(0)

static void enter_kernel(long number, long a, long b, long c) {
#if defined __x86_64__
    asm volatile("syscall" : "+a"(number) : "D"(a), "S"(b), "d"(c) : "rcx", "r11", "memory");
#elif defined __i386__
    asm volatile("int $0x80" : "+a"(number) : "b"(a), "c"(b), "d"(c) : "memory");
#else
    register long x8 asm("x8") = number, x0 asm("x0") = a, x1 asm("x1") = b, x2 asm("x2") = c;
    asm volatile("svc 0" : "+r"(x0) : "r"(x8), "r"(x1), "r"(x2) : "memory");
#endif
}
KEPT __attribute__((noreturn)) void finish(void) {
    NOTE;
    seen[0] = (unsigned long)&__ehdr_start;
    enter_kernel(WRITE, 1, (long)seen, sizeof seen);
    for (;;) enter_kernel(EXIT, 0, 0, 0);
}
KEPT void leaf(void) { NOTE; }
KEPT void inner(void) { NOTE; PADDING; leaf(); finish(); }
void (*volatile pointer)(void);
KEPT void middle(void) { NOTE; PADDING; pointer = inner; pointer(); count++; }
KEPT void outer(void) { NOTE; PADDING; middle(); count++; }
void _start(void) { PADDING; outer(); count++; }
"""
_CALL_NUMBERS = {"x86_64": (1, 60), "i386": (4, 1), "aarch64": (64, 93)}


class Program(NamedTuple):
    path: Path
    build_id: str
    bias: int
    run_time: list[int]

    @property
    def returns(self):
        return [address - self.bias for address in self.run_time]


def build_and_run(directory, processor, nops=0, compiler=None):
    """Another number of `nops` makes another release, in which every call has moved."""
    write, leave = _CALL_NUMBERS[processor]
    defines = f'#define WRITE {write}\n#define EXIT {leave}\n#define PADDING asm("{"nop;" * nops}")'
    command = f"{compiler or COMPILERS[processor]} -O2 -g -fPIE -static-pie -nostdlib"
    path = tools.build_program(directory, command, {"a.c": defines + _SOURCE})
    tools.shell(f"qemu-{processor} ./prog > printed", directory)
    bias, *run_time = struct.unpack("<6Q", (directory / "printed").read_bytes())
    return Program(path, tools.build_id(path), bias, run_time)
