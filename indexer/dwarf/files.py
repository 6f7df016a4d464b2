"""The directories and files in a line program's header."""

import posixpath

import cython
from cython.cimports.libc.stdint import uint64_t

from indexer.base.arrays import IntMap, Vector
from indexer.base.cursor import Cursor
from indexer.dwarf import constants as dw
from indexer.dwarf.forms import Encoding, FormValue
from indexer.dwarf.unit import Unit

_DW_FORM_STRING = cython.declare(uint64_t, 0x08)
_LNCT_PATH = cython.declare(uint64_t, dw.LNCT_PATH)
_LNCT_DIRECTORY_INDEX = cython.declare(uint64_t, dw.LNCT_DIRECTORY_INDEX)
_LNCT_MD5 = cython.declare(uint64_t, 5)
# The fields of a directory or file. The first two are those of the `FormValue` that gives its name.
_KIND = cython.declare(uint64_t, 0)
_NUMBER = cython.declare(uint64_t, 1)
_DIRECTORY = cython.declare(uint64_t, 2)
_FIELDS = cython.declare(uint64_t, 3)


def normalise(path: bytes) -> bytes:
    """Collapses `//`, `.` and `..` as text, without looking at any file system."""
    path = posixpath.normpath(path)
    return path[1:] if path.startswith(b"//") else path  # normpath keeps a leading //


class FileTable:
    """Reads a name only on demand, because a kernel unit lists hundreds of headers and uses few."""

    def __init__(self, unit: Unit, cursor: Cursor, encoding: Encoding) -> None:
        self._unit = unit
        self._cursor = cursor.fork(0)
        self._value = FormValue()
        self._directories = Vector()
        self._files = Vector()
        self._md5_offsets = IntMap()
        self._base = unit.directory()
        self._cursor.seek(cursor.pos)
        if encoding.version == 5:
            self._read_described(self._directories, encoding)
            self._read_described(self._files, encoding)
            if self._directories.size:
                first: bytes = self._text(self._directories, 0)
                # Directory 0 repeats DW_AT_comp_dir, so joining two relative ones would double it.
                if first.startswith(b"/") or not self._base:
                    self._base = first
        else:  # both lists count from 1
            self._directories.resize(_FIELDS)
            self._files.resize(_FIELDS)
            self._read_terminated(self._directories, False)
            self._read_terminated(self._files, True)

    def _read_terminated(self, entries: Vector, are_files: cython.bint) -> None:
        cursor: Cursor = self._cursor
        encoding: Encoding = self._unit.encoding
        while cursor.u8():
            cursor.seek(cursor.pos - 1)
            if are_files:
                self.read_file(cursor)
            else:
                encoding.read(cursor, encoding.code(cursor, _DW_FORM_STRING), self._value)
                entries.push(self._value.kind)
                entries.push(self._value.number)
                entries.push(0)

    def read_file(self, cursor: Cursor) -> None:
        """Appends a file in the form of DWARF 2 to 4."""
        encoding: Encoding = self._unit.encoding
        encoding.read(cursor, encoding.code(cursor, _DW_FORM_STRING), self._value)
        self._files.push(self._value.kind)
        self._files.push(self._value.number)
        self._files.push(cursor.uleb())
        cursor.uleb()  # the time
        cursor.uleb()  # the size

    def _read_described(self, entries: Vector, encoding: Encoding) -> None:
        cursor: Cursor = self._cursor
        contents: Vector = Vector()
        codes: Vector = Vector()
        field: uint64_t
        for _ in range(cursor.u8()):
            contents.push(cursor.uleb())
            codes.push(encoding.code(cursor, cursor.uleb()))
        count: uint64_t = cursor.uleb()
        if count > cursor.end - cursor.pos:
            raise cursor.error(f"{count} file names cannot fit in the line program")
        entries.resize(_FIELDS * count)
        at: uint64_t = 0
        while at < entries.size:
            for field in range(codes.size):
                content: uint64_t = contents.data[field]
                if content == _LNCT_MD5 and entries is self._files:
                    self._md5_offsets.put(at // _FIELDS, cursor.pos)
                encoding.read(cursor, codes.data[field], self._value)
                if content == _LNCT_PATH:
                    entries.data[at + _KIND] = self._value.kind
                    entries.data[at + _NUMBER] = self._value.number
                elif content == _LNCT_DIRECTORY_INDEX:
                    entries.data[at + _DIRECTORY] = self._value.number
            at += _FIELDS

    def _text(self, entries: Vector, index: uint64_t) -> bytes:
        self._value.kind = entries.at(_FIELDS * index + _KIND)
        self._value.number = entries.at(_FIELDS * index + _NUMBER)
        return self._unit.pools.string(self._cursor, self._value)

    def count(self) -> uint64_t:
        return self._files.size // _FIELDS

    def as_listed(self) -> tuple[list[bytes], list[tuple[bytes, int]]]:
        """The names of the directories, and each file's name with the index of its directory."""
        directory_count: uint64_t = self._directories.size // _FIELDS
        directories = [self._text(self._directories, index) for index in range(directory_count)]
        files = [
            (self._text(self._files, index), self._files.at(_FIELDS * index + _DIRECTORY))
            for index in range(self.count())
        ]
        return directories, files

    def md5(self, index: uint64_t) -> bytes:
        """The file's checksum, or b"" if the compiler gave none."""
        offset: uint64_t = self._md5_offsets.get(index)
        digest: bytes = self._cursor.fork(offset).take(16) if offset else b""
        return digest if any(digest) else b""

    def path(self, index: uint64_t) -> bytes:
        """The file joined with its directories. Empty if the table has no such file."""
        if index >= self.count():
            return b""
        path: bytes = self._text(self._files, index)
        directory: uint64_t = self._files.at(_FIELDS * index + _DIRECTORY)
        if not path or (directory and directory >= self._directories.size // _FIELDS):
            return path
        if path.endswith(b">") and path.startswith(b"<"):  # <built-in>, <artificial>, <stdin>
            return path
        if directory and not path.startswith(b"/"):
            path = (self._text(self._directories, directory) or b".") + b"/" + path
        if self._base and not path.startswith(b"/"):
            path = self._base + b"/" + path
        return normalise(path)
