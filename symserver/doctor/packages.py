"""Names the debug package of an installed file, from dpkg's database and os-release."""

import contextlib
import functools
import os
import re
import shlex
from collections.abc import Iterable

_DPKG = "/var/lib/dpkg"
_LARGEST_FILE = 64 << 20
# Python's and libc's debug files are in -dbg packages of the main archive, and not in -dbgsym ones.
_PYTHON = re.compile(r"python3\.\d+")
_DEBUG_PACKAGES = {"libc6": "libc6-dbg"}


class InstalledPackages:
    def __init__(self, root: str, paths: Iterable[str]) -> None:
        """`root` is a container's root, or "". `paths` lists every file to be asked about."""
        self._root = root
        self._wanted = {_unmerged(path) for path in paths}

    def install_advice(self, path: str) -> str | None:
        """The command that installs the file's debug package, or None if it is from no package."""
        if owner := self._owners.get(_unmerged(path)):
            return self._apt_advice(owner)
        family = f"{self._release.get('ID', '')} {self._release.get('ID_LIKE', '')}".split()
        is_system = path.startswith(("/usr/", "/lib")) and not path.startswith("/usr/local/")
        if is_system and {"fedora", "rhel"}.intersection(family):
            return f"`dnf debuginfo-install $(rpm -qf {shlex.quote(path)})`"
        return None

    def _apt_advice(self, owner: str) -> str:
        name, colon, architecture = owner.partition(":")
        fields = self._installed(name, architecture)
        source = fields.get("Source", name).partition(" ")[0]
        package = _DEBUG_PACKAGES.get(name, f"{name}-dbgsym")
        if _PYTHON.fullmatch(source):
            package = f"{source}-dbg"
        version = f"={fields['Version']}" if "Version" in fields else ""
        advice = f"`apt install {shlex.quote(package + colon + architecture + version)}`"
        codename = self._release.get("VERSION_CODENAME")
        archive = {
            "debian": f"http://deb.debian.org/debian-debug {codename}-debug",
            "ubuntu": f"http://ddebs.ubuntu.com {codename}",
        }.get(self._release.get("ID", ""))
        if archive and codename and package.endswith("-dbgsym"):
            advice += f" (from `deb {archive} main`)"
        return advice

    def _installed(self, name: str, architecture: str) -> dict[str, str]:
        for paragraph in self._status:
            if paragraph.startswith(f"Package: {name}\n"):
                fields = dict(re.findall(r"(?m)^([\w-]+): (.*)$", paragraph))
                if architecture in ("", fields.get("Architecture")):
                    return fields
        return {}

    @functools.cached_property
    def _status(self) -> list[str]:
        return self._read(f"{_DPKG}/status").split("\n\n")

    @functools.cached_property
    def _owners(self) -> dict[str, str]:
        owners = {}
        with contextlib.suppress(OSError):
            for name in os.listdir(f"{self._root}{_DPKG}/info"):
                if name.endswith(".list"):
                    listed = map(_unmerged, self._read(f"{_DPKG}/info/{name}").split("\n"))
                    for path in self._wanted.intersection(listed):
                        owners[path] = name.removesuffix(".list")
        return owners

    @functools.cached_property
    def _release(self) -> dict[str, str]:
        text = self._read("/etc/os-release") or self._read("/usr/lib/os-release")
        return {k: v.strip("\"' \r") for k, v in re.findall(r"(?m)^(\w+)=(.*)$", text)}

    def _read(self, path: str) -> str:
        # A link is resolved by hand, since an absolute one would lead out of a container's root.
        with contextlib.suppress(OSError):
            path = os.path.join(os.path.dirname(path), os.readlink(self._root + path))
        with contextlib.suppress(OSError):
            if os.path.isfile(self._root + path):
                with open(self._root + path, "rb") as file:
                    return os.fsdecode(file.read(_LARGEST_FILE))
        return ""


def _unmerged(path: str) -> str:
    """Drops /usr, since dpkg may list as /lib/x the file that the kernel calls /usr/lib/x."""
    return path[4:] if path.startswith(("/usr/lib", "/usr/bin/", "/usr/sbin/")) else path
