from indexer.dwarf.abbrev cimport Entry
from indexer.dwarf.forms cimport Value
from indexer.dwarf.tree cimport Tree
from indexer.dwarf.unit cimport Unit
