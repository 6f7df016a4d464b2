"""A process with tight limits that demangles risky names. It answers each line with a line.

It is run as a script, and imports nothing of ours, so that it starts quickly.
"""

import resource
import signal
import sys

import pycxxfilt

READY, INVALID, TOO_LONG = b"ready\n", b"\n", b"\0\n"
_LONGEST_RESULT = 1 << 18
_MEMORY = 64 << 20
# This is processor time, so that a busy machine gives the same answers as an idle one.
_SECONDS_PER_NAME = 1


def answer(name: str) -> bytes:
    try:
        text = (pycxxfilt.demangle(name) or "").encode()
    except ValueError:  # also for a result that is not UTF-8
        return INVALID
    if len(text) > _LONGEST_RESULT:
        return TOO_LONG
    return INVALID if b"\n" in text else text + b"\n"


def _serve() -> None:
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    inherited = resource.getrlimit(resource.RLIMIT_DATA)[1]
    if not 0 <= inherited < _MEMORY:
        resource.setrlimit(resource.RLIMIT_DATA, (_MEMORY, _MEMORY))
    output = sys.stdout.buffer
    output.write(READY)
    output.flush()
    for line in sys.stdin.buffer:
        signal.setitimer(signal.ITIMER_PROF, _SECONDS_PER_NAME)  # SIGPROF ends the process
        output.write(answer(line[:-1].decode()))
        output.flush()


if __name__ == "__main__":
    _serve()
