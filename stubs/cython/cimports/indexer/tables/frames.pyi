from cython import _Pointer

ROW_FIELDS: int
SCOPE_FIELDS: int

def prefetch(address: _Pointer) -> None: ...
