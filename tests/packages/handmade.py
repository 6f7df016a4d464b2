"""Files that no tool would write, and containers that are made without starting one."""

import io
import struct
import tarfile
import zipfile
from typing import NamedTuple


class Section(NamedTuple):
    name: str
    content: bytes | int  # or the number of an earlier section, whose bytes it shares
    type: int = 1
    flags: int = 0
    link: int = 0
    info: int = 0
    address: int = 0


def build_id_note(build_id):
    return Section(".note", struct.pack("<III4s", 4, len(build_id), 3, b"GNU") + build_id, 7)


def symbol(name, section=1, address=0):
    return struct.pack("<IBxHQQ", name, 0x12, section, address, 1)


def elf_of(*sections, kind=3, loads=()):
    """For x86-64. Sections count from 1, and those that `loads` lists get a writable segment."""
    names = b"\0" + b"".join(s.name.encode() + b"\0" for s in sections) + b".shstrtab\0"
    body, rows, places, name = bytearray(), [bytes(64)], [None], 1
    start = 64 + 56 * len(loads)
    for s in (*sections, Section(".shstrtab", names, 3)):
        if isinstance(s.content, int):
            places.append(places[s.content])
        else:
            places.append((start + len(body), len(s.content)))
            body += s.content + bytes(-len(s.content) % 8)
        fields = (name, s.type, s.flags, s.address, *places[-1], s.link, s.info, 1, 0)
        rows.append(struct.pack("<IIQQQQIIQQ", *fields))
        name += len(s.name) + 1
    segments = b""
    for number in loads:
        (offset, size), address = places[number], sections[number - 1].address
        segments += struct.pack("<II6Q", 1, 7, offset, address, address, size, size, 1)
    fields = (kind, 62, 1, 0, 64, start + len(body), 0, 64, 56, len(loads), 64, len(rows))
    header = struct.pack("<16sHHIQQQI6H", b"\x7fELF\2\1\1", *fields, len(rows) - 1)
    return header + segments + body + b"".join(rows)


def tar_member(name, content=b"", **fields):
    info = tarfile.TarInfo(name)
    info.size = len(content)
    for field, value in fields.items():
        setattr(info, field, value)
    return info.tobuf(tarfile.PAX_FORMAT) + content + bytes(-len(content) % 512)


def tar_of(*members):
    return b"".join(members) + bytes(1024)


def deb_of(data, version=b"2.0\n", **later):
    parts = {"debian-binary": version, "data.tar": data, **later}
    return b"!<arch>\n" + b"".join(
        f"{name:48}{len(part):<10}`\n".encode() + part + b"\n" * (len(part) % 2)
        for name, part in parts.items()
    )


def cpio_member(name, content=b"", mode=0o100644, links=1):
    fields = (1, mode, 0, 0, links, 0, len(content), 0, 0, 0, 0, len(name) + 1, 0)
    header = b"070701" + b"%08x" * 13 % fields + name + b"\0"
    return header + bytes(-len(header) % 4) + content + bytes(-len(content) % 4)


def cpio_of(*members):
    return b"".join(members) + cpio_member(b"TRAILER!!!")


def rpm_of(payload):
    """Without tags, and so without digests."""
    return b"\xed\xab\xee\xdb".ljust(96, b"\0") + b"\x8e\xad\xe8\x01".ljust(16, b"\0") * 2 + payload


def zip_of(*members, method=zipfile.ZIP_STORED, comment=b""):
    """Each member is its name as bytes, its content, and then perhaps its mode and system."""
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w") as archive:
        archive.comment = comment
        for number, (name, content, *attributes) in enumerate(members):
            info = zipfile.ZipInfo(_stand_in(number, name).decode())
            mode, info.create_system = attributes or (0o100644, 3)
            info.external_attr = mode << 16
            archive.writestr(info, content, method)
    data = file.getvalue()
    for number, (name, *_) in enumerate(members):
        data = data.replace(_stand_in(number, name), name)
    return data


def _stand_in(number, name):
    """zipfile would clean a name, so it is put in afterwards."""
    return name if name.isalnum() else (b"~%d" % number).ljust(len(name), b"~")
