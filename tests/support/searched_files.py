"""Files whose builds are hard to search for, and what each query should find."""

import hashlib

from tests.support import archives, tools
from tests.support.content_ids import content_id_of
from tests.support.repositories_apt import make_package

KERNEL_ID = "5e" * 20
# A query may have a build's id in braces. Each list is in the order of the answer.
QUERIES = {
    "libc6-dbg libm": ["libm"],
    "libm libc6-dbg": ["libm"],
    "2.36 libm libc6-dbg": ["libm"],
    "libc6-dbg libm 2.37": [],
    "libc6=1:2.36-9 libc.so": ["libc"],
    "libc.so.6": ["libc", "old libc"],
    "till-tools": ["renamed"],
    "3.1 till-tools": ["renamed"],
    "download.deb": ["renamed"],
    "my_mod": ["my-mod"],
    "my_mod.ko modules": ["my-mod"],
    "modules.tar my_mod": ["my-mod"],
    "your-mod": ["your_mod"],
    "worker": ["copied", "older"],
    "worker /0/": ["older"],
    "7/worker": ["copied"],
    "{libm:.7}": ["libm"],
    "libm 0x{libm:.9}": ["libm"],
    "{unnamed:.15}": ["unnamed"],
    "{content id of loose:.15}": ["loose"],
    "ht": [],
}


def write_searched_files(tree, scratch):
    """Returns the ids, by the names that QUERIES uses."""
    tools.write_files(scratch, {"f.c": "int f(void) { return 1; }\n"})
    tools.shell(
        """link() { gcc -g -shared -nostdlib -Wl,-z,noseparate-code f.c "$@"; }
        link -Wl,--build-id -o plain; link -Wl,--build-id=none -o unnamed
        link -Wl,--build-id,-soname,libc.so.6 -o libc""",
        scratch,
    )
    plain, ids = scratch / "plain", {}
    stripped, debug = tools.split_program(plain)
    own_ids = {file: tools.build_id(file) for file in (plain, stripped, debug, scratch / "libc")}

    def build(name, file=plain):
        ids[name] = hashlib.sha1(name.encode()).hexdigest()
        return file.read_bytes().replace(bytes.fromhex(own_ids[file]), bytes.fromhex(ids[name]))

    tree.mkdir(exist_ok=True)
    libraries = {f"/lib/{name}.so.6": build(name, stripped) for name in ("libc", "libm")}
    debug_files = {
        f"/usr/lib/debug/.build-id/{ids[name][:2]}/{ids[name][2:]}.debug": build(name, debug)
        for name in ("libc", "libm")
    }
    make_package(tree, "libc6", "1:2.36-9", libraries)
    make_package(tree, "libc6-dbg", "1:2.36-9", debug_files)
    renamed = make_package(tree, "till-tools", "3.1", {"/usr/bin/count": build("renamed")})
    renamed.rename(tree / "download.deb")
    modules = {f"{name}.ko": build(name) for name in ("my-mod", "your_mod")}
    archives.make_tar(tree / "modules.tar", modules)
    copies = {f"{number}/worker": build("copied") for number in range(1, 521)}
    archives.make_tar(tree / "copies.tar", {"0/worker": build("older"), **copies})
    loose = {
        "libc-2.31.so": build("old libc", scratch / "libc"),
        "loose": build("loose"),
        "unnamed": (scratch / "unnamed").read_bytes(),
        f"{KERNEL_ID}.kallsyms": "ffffffff81000000 T _text\nffffffff81000040 T start_kernel\n"
        "ffffffff81000080 T _etext\n",
    }
    tools.write_files(tree, loose)
    ids["unnamed"] = content_id_of(tree / "unnamed")
    ids["content id of loose"] = content_id_of(tree / "loose")
    return ids
