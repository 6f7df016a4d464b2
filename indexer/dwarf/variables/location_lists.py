"""Location lists: `.debug_loc`, GNU's `.debug_loc.dwo`, and `.debug_loclists`."""

from collections.abc import Callable, Iterator

from indexer.base.cursor import Cursor
from indexer.base.errors import MalformedError
from indexer.base.source import ByteSource
from indexer.dwarf import constants as dw
from indexer.dwarf.tree import Attribute, Tree
from indexer.dwarf.variables.nodes import Node

# A low and a high address, and the expression that applies between them.
_Item = tuple[int, int, bytes]
_DEFAULT = -1  # the low address of the item that applies where no other does


class LocationLists:
    """Reads the location lists of one unit."""

    def __init__(self, root: Node, section: Callable[[str], ByteSource], is_split: bool) -> None:
        """`section` gives the unit's `.debug_<name>`."""
        self._root = root
        self._section = section
        self._is_split = is_split
        self._lists: dict[Attribute, list[_Item]] = {}

    def expression(self, node: Node, name: int, address: int) -> bytes:
        """The attribute's expression at this address, or b"" if it has none there."""
        attribute = node.attributes[name]
        if attribute.block is not None:
            return attribute.block
        if node.tree is not self._root.tree:
            raise MalformedError(f".debug_info at {node.offset:#x}: a list for another unit's code")
        if attribute not in self._lists:
            self._lists[attribute] = list(self._read(attribute))
        default = b""
        for low, high, expression in self._lists[attribute]:
            if low == _DEFAULT:
                default = expression
            elif low <= address < high:
                return expression
        return default

    def _read(self, attribute: Attribute) -> Iterator[_Item]:
        tree = self._root.tree
        encoding = tree.unit.encoding
        name = "loclists" if encoding.version == 5 else "loc"
        cursor = Cursor(self._section(name), f".debug_{name}", tree.unit.sections.big_endian)
        offset = attribute.number % (1 << 64)
        if attribute.is_list_index:
            # A split unit states no base: its offsets follow the header of their section.
            header_size = 12 if encoding.offset_size == 4 else 20
            base = self._root.number(dw.AT_LOCLISTS_BASE) or header_size
            cursor.seek((base + offset * encoding.offset_size) % (1 << 64))
            offset = (base + cursor.uint(encoding.offset_size)) % (1 << 64)
        cursor.seek(offset)
        if encoding.version == 5 or self._is_split:
            return _tagged_items(cursor, tree)
        return _paired_items(cursor, tree)


def _paired_items(cursor: Cursor, tree: Tree) -> Iterator[_Item]:
    size, base = tree.unit.encoding.address_size, tree.base_address
    space = 1 << 8 * size
    while True:
        low, high = cursor.uint(size), cursor.uint(size)
        if low == high == 0:
            return
        if low == space - 1:
            base = high
        else:
            yield (base + low) % space, (base + high) % space, cursor.take(cursor.uint(2))


def _tagged_items(cursor: Cursor, tree: Tree) -> Iterator[_Item]:
    """Reads DWARF 5's lists, and GNU's split DWARF 4, which has kinds 1 to 3 and fixed lengths."""
    size, base = tree.unit.encoding.address_size, tree.base_address
    is_gnu = tree.unit.encoding.version < 5
    while kind := cursor.u8():
        if kind == 9:  # GNU_view_pair, which orders the items at one address
            cursor.uleb()
            cursor.uleb()
            continue
        if kind > (3 if is_gnu else 8):
            raise cursor.error(f"unknown kind of location entry {kind:#x}")
        if kind in (1, 6):  # base_addressx, base_address
            base = tree.address_at(cursor.uleb()) if kind == 1 else cursor.uint(size)
            continue
        if kind == 2:  # startx_endx
            low, high = tree.address_at(cursor.uleb()), tree.address_at(cursor.uleb())
        elif kind == 4:  # offset_pair
            low, high = base + cursor.uleb(), base + cursor.uleb()
        elif kind == 5:  # default_location
            low = high = _DEFAULT
        elif kind == 7:  # start_end
            low, high = cursor.uint(size), cursor.uint(size)
        else:  # startx_length, start_length
            low = tree.address_at(cursor.uleb()) if kind == 3 else cursor.uint(size)
            # gcc understates some of GNU's lengths by 2, which turns a length of 1 into -1.
            high = low + (cursor.sint(4) if is_gnu else cursor.uleb())
        yield low, high, cursor.take(cursor.uint(2) if is_gnu else cursor.uleb())
