"""Lists the regular files under a path, without opening any."""

import os
import stat
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import msgspec

from indexer.inputs.options import ScanOptions
from indexer.packages.formats import is_archive_name
from indexer.store.store import OWN_NAMES


class Candidate(msgspec.Struct, frozen=True, gc=False):
    path: str
    size: int
    fingerprint: str


class Listing(NamedTuple):
    directory: str
    files: list[Candidate]
    is_whole: bool  # False if the directory was not listed; then nothing in or below it is gone
    left_out: Sequence[str] = ()  # there, but not wanted


def fingerprint(status: os.stat_result) -> str:
    # ctime catches a rebuild that restores the mtime. The device number is left out, since it
    # changes when a network file system is mounted again.
    return f"{status.st_size}:{status.st_mtime_ns}:{status.st_ctime_ns}:{status.st_ino}"


def walk(root: str, options: ScanOptions, store_directory: str) -> Iterator[Listing]:
    """Raises OSError if `root` itself cannot be looked at."""
    status = os.stat(root)
    if not stat.S_ISDIR(status.st_mode):
        file = Candidate(root, status.st_size, fingerprint(status))
        yield Listing(os.path.dirname(root), [file] if _is_wanted(root, options) else [], False)
        return
    store = os.stat(store_directory)
    entered = {(status.st_dev, status.st_ino)}  # links and bind mounts can lead in a circle
    device = status.st_dev
    narrowings = (options.only_paths, options.skip_paths, options.package_suffixes)
    wants_all = options.loose_files and narrowings == (None, None, None)
    pending = [(root, status, 0)]
    while pending:
        directory, directory_status, depth = pending.pop()
        is_too_deep = options.max_depth is not None and depth > options.max_depth
        if is_too_deep or (options.one_file_system and directory_status.st_dev != device):
            yield Listing(directory, [], is_whole=False)
            continue
        is_store = os.path.samestat(directory_status, store)
        files, left_out = [], []
        try:
            for path, status in _entries(directory, options):
                if is_store and os.path.basename(path) in OWN_NAMES:
                    continue
                if stat.S_ISREG(status.st_mode):
                    if wants_all or _is_wanted(path, options):
                        files.append(Candidate(path, status.st_size, fingerprint(status)))
                    else:
                        left_out.append(path)
                elif stat.S_ISDIR(status.st_mode) and (status.st_dev, status.st_ino) not in entered:
                    entered.add((status.st_dev, status.st_ino))
                    pending.append((path, status, depth + 1))
        except FileNotFoundError:
            continue
        except OSError:
            # Opening this fails in the same way, so it is reported and retried like a file.
            files = [Candidate(os.path.join(directory, "."), 0, fingerprint(directory_status))]
        yield Listing(directory, files, True, left_out)


def _is_wanted(path: str, options: ScanOptions) -> bool:
    if options.only_paths or options.skip_paths:
        real = os.path.realpath(path) if options.follow_symlinks else path
        if options.skip_paths and options.skip_paths.search(real):
            return False
        if options.only_paths and not options.only_paths.search(real):
            return False
    if options.package_suffixes is None:
        return options.loose_files or is_archive_name(path)
    if path.endswith(options.package_suffixes):
        return True
    return options.loose_files and not is_archive_name(path)


def _entries(directory: str, options: ScanOptions) -> Iterator[tuple[str, os.stat_result]]:
    with os.scandir(directory) as entries:
        for entry in entries:
            if options.exclude and any(rule.search(entry.path) for rule in options.exclude):
                continue
            try:
                yield entry.path, entry.stat(follow_symlinks=options.follow_symlinks)
            except OSError:
                if os.path.lexists(entry.path) and not entry.is_symlink():
                    raise  # otherwise it has just been deleted, or is a link to nowhere
                if not os.access(directory, os.X_OK):
                    raise
