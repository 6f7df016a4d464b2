"""Jobs for test_quarantine.py, in a module that a worker can import quickly."""

import os
import signal

from indexer.base.errors import MalformedError


def die(storage, manifest):
    os.kill(os.getpid(), signal.SIGKILL)


def refuse(storage, manifest):
    raise MalformedError("as expected")


def pid(storage, manifest):
    return os.getpid()
