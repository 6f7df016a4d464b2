from cython import p_void

class Py_buffer:
    buf: p_void
    len: int

def PyMemoryView_GET_BUFFER(view: object) -> Py_buffer: ...
