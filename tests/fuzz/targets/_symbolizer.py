"""A provider without a store. It checks each question as a server does, and invents answers."""

import struct
import zlib

import msgspec

from indexer.tables.unwinding import call_frames
from indexer.tables.unwinding.call_frames import CallFrameInfo, CodeSegment, IndexedSection
from symserver.symbolize.query import Query
from symserver.wire.build_id import parse_build_id
from symserver.wire.decoding import decode_body
from symserver.wire.inventory.named_builds import NamedBuild
from symserver.wire.provider import SymbolProvider
from symserver.wire.request import Request
from symserver.wire.response import Frame, ModuleResult, Result, Symbol

ODD_NAME = "a;b\x1b[2J\n</text>]]>&\x9b\u202e\uffff"
_FRAMES = [
    Frame(function=ODD_NAME, file=f"/src/{ODD_NAME}", line=3, column=1, inlined=True),
    Frame(function="outer", inlined=False),
]
_NAMESAKES = "2 symbols are named twin: 0x10, 0x40"
_RESULTS = [
    Result(frames=_FRAMES, symbol=Symbol("outer.cold", 4, 16)),
    Result(frames=_FRAMES[1:], symbol=Symbol("twin", 0, 32), reasons=["no_line_info"]),
    Result(frames=_FRAMES, symbol=Symbol("__restore_rt", 0)),
    Result(frames=[], reasons=["outside_code"]),
    Result(frames=[], reasons=["ambiguous_symbol"], hint=_NAMESAKES),
]


def _frames_of_16_bytes():
    """For x86-64, at every address."""
    cie = struct.pack("<IIBx", 14, 0xFFFFFFFF, 1) + bytes.fromhex("01 78 10 0c0710 9001")
    fde = struct.pack("<IIQQ", 20, 0, 0, 1 << 40)
    section = IndexedSection(None, cie + fde, call_frames.encode_index([(0, len(cie))]))
    code = [CodeSegment(0, 0, 1 << 40)]
    return CallFrameInfo(machine=62, has_executable=True, segments=code, sections=[section])


class Inventor(SymbolProvider):
    def __init__(self, unwind_data=None):
        self._unwind_data = unwind_data or call_frames.encode(_frames_of_16_bytes())

    def answer(self, request):
        modules = decode_body(msgspec.json.encode(request), Request).modules
        return [self._module(module) for module in modules]

    def _module(self, module):
        query = Query(module, "module")
        results = [_RESULTS[_choice(address, len(_RESULTS))] for address in module.addresses]
        return ModuleResult(build_id=query.build_id, status="found", results=results)

    def cfi(self, build_id):
        return None if parse_build_id(build_id).endswith("00") else self._unwind_data

    def builds_named(self, path):
        count = (1, 1, 1, 0, 2)[_choice(path, 5)]
        return [NamedBuild(f"{number + 1:040x}", ODD_NAME, False) for number in range(count)]

    def close(self):
        pass


def _choice(subject, count):
    return zlib.crc32(ascii(subject).encode()) % count
