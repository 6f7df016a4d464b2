"""GSYM's tables of strings and of files.

Readers take string 0 and file 0 for damage, or drop the frame that has one. So what is unknown
gets an empty string and an empty file of its own.
"""


class GsymNames:
    def __init__(self) -> None:
        self.strings = bytearray(1)
        self.files = [(0, 0)]  # the offsets in `strings` of a directory and a base name
        self._offsets: dict[str, int] = {}
        self._numbers: dict[str, int] = {}

    def string(self, text: str) -> int:
        if text not in self._offsets:
            self._offsets[text] = len(self.strings)
            self.strings += text.encode() + b"\0"
        return self._offsets[text]

    def file(self, path: str) -> int:
        if path not in self._numbers:
            self._numbers[path] = len(self.files)
            directory, _, base = path.rpartition("/")
            self.files.append((self.string(directory), self.string(base if directory else path)))
        return self._numbers[path]
