from indexer.base.arrays cimport IntMap, Vector
from indexer.base.cursor cimport Cursor
