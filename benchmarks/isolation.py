"""Moves the run into a network of its own, since debuginfod listens on every interface."""

import os
import socket
import sys

from benchmarks.errors import require
from benchmarks.processes import output_of

_MARK = "BENCHMARKS_NETWORK_UNSHARED"


def has_only_loopback() -> bool:
    """Tunnel devices exist in every namespace of some kernels, but stay down."""
    return all(
        ": lo:" in line for line in output_of(["ip", "-o", "link", "show", "up"]).splitlines()
    )


def enter_private_network() -> None:
    """Starts this command again under `unshare`, and returns only there."""
    if _MARK not in os.environ:
        flags = ["--net"] if os.geteuid() == 0 else ["--net", "--map-root-user"]
        output_of(["unshare", *flags, "true"])  # a refusal is reported as such
        sys.stdout.flush()
        command = ["unshare", *flags, sys.executable, *sys.orig_argv[1:]]
        os.execvpe("unshare", command, os.environ | {_MARK: "1"})
    require(has_only_loopback(), "the private network has more than loopback")
    output_of(["ip", "link", "set", "lo", "up"])


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return int(listener.getsockname()[1])
