"""Lets several users write to one store, and explains it when one of them cannot."""

import contextlib
import os
import pwd
import stat
from collections.abc import Iterator, Sequence
from pathlib import Path


def make_directory(path: Path) -> None:
    """Makes a directory in the store, and any that are missing above it.

    Its mode follows the umask, with one exception. In a directory that another user has opened to
    a group, the new one is open to that group too. Otherwise it would lock that user out.
    """
    if not os.path.lexists(path.parent):
        make_directory(path.parent)
    try:
        with explaining_denial(path.parent):
            path.mkdir()
    except FileExistsError:
        return
    with contextlib.suppress(OSError):
        # The group could swap the name for a link, so the changes go through a descriptor.
        directory = os.open(path, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
        try:
            open_to_group(directory, path.parent, stat.S_IRWXG | stat.S_ISGID)
        finally:
            os.close(directory)


def open_to_group(descriptor: int, parent: Path, permissions: int) -> None:
    """If this user is a guest in `parent`, gives its group these permissions on a new file."""
    if _is_guest_in(parent):
        with contextlib.suppress(OSError):  # this user is not in the group
            os.chown(descriptor, -1, parent.stat().st_gid)
            os.chmod(descriptor, os.stat(descriptor).st_mode | permissions)


def _is_guest_in(directory: Path) -> bool:
    """This user may have made `directory` too, so the directories above it also count."""
    for status in map(os.stat, (directory, *directory.parents)):
        # A sticky directory, such as /tmp, is open to all but shares nothing.
        if not status.st_mode & stat.S_IWGRP or status.st_mode & stat.S_ISVTX:
            break
        if status.st_uid != os.geteuid():
            return True
    return False


def is_writable(path: Path) -> bool:
    return os.access(path, os.W_OK, effective_ids=True)


def describe_denial(paths: Sequence[Path]) -> str:
    """Names the files that this user may not write to, with their owners, and the cure."""
    if os.statvfs(paths[0]).f_flag & os.ST_RDONLY:
        return f"{paths[0]} is on a read-only file system"
    files = " and ".join(map(_with_owner, paths))
    return (
        f"{_user(os.geteuid())} may not write to {files}. Run symserver as the store's owner, or"
        " give such files back to the owner with `chown`. To share the store, run `chgrp -R GROUP`"
        " and `chmod -R g+rwX` on it, and use `umask 002`"
    )


@contextlib.contextmanager
def explaining_denial(directory: Path) -> Iterator[None]:
    """If writing in `directory` is refused, the error's text says where, and what to do."""
    try:
        yield
    except PermissionError as error:
        nearest = next(path for path in (directory, *directory.parents) if os.path.exists(path))
        if is_writable(nearest):
            raise
        raise PermissionError(
            error.errno, f"{error.strerror}: {describe_denial([nearest])}"
        ) from None


def _with_owner(path: Path) -> str:
    try:
        status = path.stat()
    except OSError:  # it has just been removed
        return str(path)
    return f"{path} (of {_user(status.st_uid)}, {stat.filemode(status.st_mode)})"


def _user(uid: int) -> str:
    try:
        return f"user {pwd.getpwuid(uid).pw_name}"
    except KeyError:
        return f"user {uid}"
