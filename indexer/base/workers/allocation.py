"""Tunes glibc's allocator for a process that handles one large request after another."""

import ctypes
import functools

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3
_KEPT = 64 << 20


@functools.cache
def keep_freed_memory() -> None:
    """By default a request's buffers go back to the kernel, and faulting them in again for the
    next request takes about a fifth of its time. Other C libraries are left as they are."""
    if mallopt := getattr(ctypes.CDLL(None), "mallopt", None):
        mallopt(_M_TRIM_THRESHOLD, _KEPT)
        mallopt(_M_MMAP_THRESHOLD, _KEPT // 2)
