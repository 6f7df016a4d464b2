from indexer.dwarf.abbrev cimport Entry
from indexer.dwarf.forms cimport FormValue
from indexer.dwarf.tree cimport Tree
from indexer.dwarf.unit cimport Unit
