from cython import _Pointer

ROW_FIELDS: int
SCOPE_FIELDS: int
SCOPE_REASONS: int

def prefetch(address: _Pointer) -> None: ...
