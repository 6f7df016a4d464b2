from indexer.base.arrays cimport Vector
from indexer.base.cursor cimport Cursor
