"""A stored blob: its seek table, its seal, its frames and its appendix."""

import io

from indexer.store.blobs.seekable import SeekableSource, SeekableWriter, add_appendix


class _Reader:
    version = ""

    def __init__(self, data):
        self._data = data
        self.size = len(data)

    def forget(self):
        pass

    def read(self, offset, length):
        assert offset >= 0 and length >= 0
        return self._data[offset : offset + length]


def seeds(directory):
    for content in (b"", b"short", bytes(range(256)) * 2500):
        file = io.BytesIO()
        writer = SeekableWriter(file, 3)
        writer.write(content)
        writer.finish()
        yield file.getvalue()
        add_appendix(file, io.BytesIO(b"notes"))
        yield file.getvalue()


def run(data):
    content = SeekableSource(_Reader(data), "blob")
    assert sum(map(len, content.stream(0, content.size))) == content.size
    content.read(content.size // 2, min(content.size // 2, 100))
    content.check_stored()
    content.check_appendix()
