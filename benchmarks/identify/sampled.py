"""Real backtraces, which glibc prints in a signal handler while Python works."""

import re
from pathlib import Path

from benchmarks.errors import require
from benchmarks.identify.reports import Release, Report, TrueFrame
from benchmarks.processes import output_of

_SAMPLER = r"""
#define _GNU_SOURCE
#include <dlfcn.h>
#include <execinfo.h>
#include <signal.h>
#include <stdio.h>
#include <sys/time.h>
#include <unistd.h>
static int left = COUNT;
static void sample(int number) {
  void *stack[512];
  int depth = backtrace(stack, 512);
  backtrace_symbols_fd(stack + 1, depth - 1, 1);  /* without this handler's own frame */
  write(1, "\n", 1);
  if (!--left) _exit(0);
}
__attribute__((constructor)) static void start(void) {
  void *first;
  Dl_info libc;
  backtrace(&first, 1);  /* The first call loads a library, which a handler must not do. */
  dladdr(dlsym(RTLD_NEXT, "getpid"), &libc);
  dprintf(1, "%p\n\n", libc.dli_fbase);
  signal(SIGPROF, sample);
  setitimer(ITIMER_PROF, &(struct itimerval){{0, 4000}, {0, 20000}}, 0);
}
"""
_WORK = """
import ast, json, re
source = open(ast.__file__).read()
while True:
    json.loads(json.dumps(sorted(re.findall(r"\\w+", ast.dump(ast.parse(source))))))
    compile(source, "ast", "exec")
"""


def sampled_reports(python: Release, libc: Release, count: int, directory: Path) -> list[Report]:
    """Each starts with the signal trampoline and the interrupted frame, which follow no call."""
    sampler = directory / "sampler.so"
    compiler = ["gcc", "-shared", "-fPIC", f"-DCOUNT={count * 2}", "-xc", "-", "-o", sampler]
    output_of(compiler, _SAMPLER)
    libraries = libc.binary.executable.parent
    loader = [libraries / "ld-linux-x86-64.so.2", "--library-path", libraries, "--preload", sampler]
    command = [*loader, python.binary.executable, "-S", "-c", _WORK]
    libc_bias, *stacks = output_of(command, env={"PYTHONHOME": "/usr"}).strip().split("\n\n")
    loaded = {
        str(python.binary.executable): (python, 0),
        str(libc.binary.executable): (libc, int(libc_bias, 16)),
    }
    reports = []
    for stack in stacks:
        frames = re.findall(r"(?m)^([^(\[\n]*)(.*\[(0x\w+)\])$", stack)
        if all(path in loaded for path, _, _ in frames):
            report = []
            for depth, (path, rest, printed) in enumerate(frames):
                (release, bias), address = loaded[path], int(printed, 16)
                instruction = address - bias - (depth >= 2)
                report.append(TrueFrame(release, instruction, address, release.path + rest))
            reports.append(report)
    require(len(reports) >= count, f"only {len(reports)} backtraces lie in Python and libc alone")
    return reports[:count]
