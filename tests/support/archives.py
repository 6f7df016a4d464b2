"""Builds packages and archives with the real tools.

`files` maps a path such as '/usr/bin/x' to its content, or to a `Symlink` or `HardLink`.
`compression` is 'none', 'gz', 'xz', 'zst', 'bz2' or 'lzma'. Each `make_*` returns `dest`.
"""

import os
import shutil
import subprocess
import tempfile
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

MTIME = 1_700_000_000

COMPRESSORS = {
    "gz": ["gzip", "-n"],
    "xz": ["xz", "-1"],
    "zst": ["zstd", "-q"],
    "bz2": ["bzip2"],
    "lzma": ["xz", "--format=lzma", "-1"],
}
COMPRESSIONS = ["none", *COMPRESSORS]

_CONTROL = {
    "Package": "sample",
    "Version": "1.0",
    "Architecture": "all",
    "Maintainer": "Nobody <nobody@example.org>",
    "Description": "sample",
}
_DPKG_COMPRESSIONS = {"none": "none", "gz": "gzip", "xz": "xz", "zst": "zstd"}
_RPM_PAYLOADS = {
    "none": "w.ufdio",
    "gz": "w6.gzdio",
    "xz": "w1.xzdio",
    "zst": "w3.zstdio",
    "bz2": "w9.bzdio",
    "lzma": "w1.lzdio",
}
_RPM_SPEC = """\
Name: sample
Version: 1.0
Release: 1
Summary: sample
License: MIT
AutoReqProv: no
%description
sample
%install
cp -a {tree}/. %{{buildroot}}
%files
{names}
"""


@dataclass(frozen=True)
class Symlink:
    target: str


@dataclass(frozen=True)
class HardLink:
    target: str  # An earlier key of `files`.


def run(*command, cwd=None, stdin=b""):
    """The output of a command that must succeed."""
    environment = {k: v for k, v in os.environ.items() if k != "SOURCE_DATE_EPOCH"}
    done = subprocess.run(command, cwd=cwd, input=stdin, capture_output=True, env=environment)
    assert done.returncode == 0, done.stderr.decode(errors="replace")
    return done.stdout


def compress(data, compression, *options):
    if compression == "none":
        return data
    return run(*COMPRESSORS[compression], *options, "-c", stdin=data)


def make_tar(dest, files, compression="none", tar_format="gnu"):
    dest.write_bytes(compress(_tar(files, tar_format), compression))
    return dest


def make_zip(dest, files, *options):
    """`options` go to zip: '-0' stores, '-Zbzip2' picks a method, '-fz' forces zip64."""
    dest.unlink(missing_ok=True)
    with _tree(files) as tree:
        built = tree.parent / "built.zip"
        run("zip", "-q", "--symlinks", *options, built, *_relative(files), cwd=tree)
        shutil.move(built, dest)
    return dest


def make_ar(dest, files):
    dest.unlink(missing_ok=True)
    with _tree(files) as tree:
        run("ar", "rcS", dest.absolute(), *_relative(files), cwd=tree)
    return dest


def make_deb(dest, files, compression="xz", **fields):
    """`fields` go into the control file, as in `Version="2.0"`."""
    if (
        compression not in _DPKG_COMPRESSIONS
    ):  # dpkg-deb reads bzip2 and lzma, but won't write them.
        return make_ar(dest, _deb_parts(files, compression))
    with _tree({**files, "DEBIAN/control": _control(**fields)}) as tree:
        (tree / "DEBIAN").chmod(0o755)
        method = _DPKG_COMPRESSIONS[compression]
        run("dpkg-deb", "--root-owner-group", f"-Z{method}", "--build", tree, dest)
    return dest


def make_ipk(dest, files, compression="gz", wrapper="tar"):
    """`wrapper` is 'tar', as in OpenWrt, or 'ar', as in Yocto."""
    parts = _deb_parts(files, compression)
    return make_ar(dest, parts) if wrapper == "ar" else make_tar(dest, parts, "gz")


def make_rpm(dest, files, compression="zst", tags=""):
    """`compression` may also be one of rpm's own payload modes, such as 'w3L.zstdio'."""
    with _tree(files) as tree:
        top = tree.parent
        names = "\n".join(f'"/{name}"' for name in _relative(files))
        (top / "sample.spec").write_text(tags + _RPM_SPEC.format(tree=tree, names=names))
        macros = {
            "_topdir": top,
            "_tmppath": top,
            "_dbpath": top / "db",
            "_buildhost": "localhost",
            "_binary_payload": _RPM_PAYLOADS.get(compression, compression),
            # Keep the files as they were given: no stripping, no added links.
            "__os_install_post": "%{nil}",
            "debug_package": "%{nil}",
            "_build_id_links": "none",
        }
        defines = [f"--define={name} {value}" for name, value in macros.items()]
        run("rpmbuild", "-bb", "--quiet", "--nodeps", *defines, top / "sample.spec")
        (built,) = top.glob("RPMS/*/*.rpm")
        shutil.move(built, dest)
    return dest


def make_pacman(dest, files, compression="zst"):
    """As makepkg does it. The package also holds '/.PKGINFO'."""
    files = {".PKGINFO": b"pkgname = sample\npkgver = 1.0-1\n", **files}
    with _tree(files) as tree:
        archive = run("bsdtar", "-cf", "-", *_relative(files), cwd=tree)
    dest.write_bytes(compress(archive, compression))
    return dest


def _control(**fields):
    return "".join(f"{key}: {value}\n" for key, value in (_CONTROL | fields).items()).encode()


def _deb_parts(files, compression):
    data_name = "data.tar" if compression == "none" else f"data.tar.{compression}"
    return {
        "debian-binary": b"2.0\n",
        "control.tar.gz": compress(_tar({"control": _control()}), "gz"),
        data_name: compress(_tar(files), compression),
    }


def _tar(files, tar_format="gnu"):
    names = [f"./{name}" for name in _relative(files)] or ["--files-from=/dev/null"]
    with _tree(files) as tree:
        return run("tar", f"--format={tar_format}", "-cf", "-", *names, cwd=tree)


def _relative(files):
    return [name.lstrip("/") for name in files]


@contextmanager
def _tree(files):
    with tempfile.TemporaryDirectory() as directory:
        tree = Path(directory, "tree")
        tree.mkdir()
        for name, content in files.items():
            path = tree / name.lstrip("/")
            path.parent.mkdir(parents=True, exist_ok=True)
            if isinstance(content, Symlink):
                path.symlink_to(content.target)
            elif isinstance(content, HardLink):
                path.hardlink_to(tree / content.target.lstrip("/"))
            else:
                path.write_bytes(content)
                os.utime(path, (MTIME, MTIME))
        yield tree
