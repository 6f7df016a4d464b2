"""Whatever is done to a package, only our errors come out, and never wrong content."""

import contextlib

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from indexer.base.errors import LimitError, MalformedError
from tests.packages.support import SMALL_FILES, flip, leaves, read
from tests.support import archives

# Formats in which a checksum covers all content.
CHECKED = {
    "xz.deb": lambda path: archives.make_deb(path, SMALL_FILES, "xz"),
    "zst.deb": lambda path: archives.make_deb(path, SMALL_FILES, "zst"),
    "x.ipk": lambda path: archives.make_ipk(path, SMALL_FILES),
    "x.tar.bz2": lambda path: archives.make_tar(path, SMALL_FILES, "bz2"),
    "zst.rpm": lambda path: archives.make_rpm(path, SMALL_FILES, "zst"),
    "none.rpm": lambda path: archives.make_rpm(path, SMALL_FILES, "none"),
    "x.zip": lambda path: archives.make_zip(path, SMALL_FILES),
    "64.zip": lambda path: archives.make_zip(path, SMALL_FILES, "-fz", "-Zbzip2"),
}
UNCHECKED = {
    "x.tar": lambda path: archives.make_tar(path, SMALL_FILES, tar_format="pax"),
    "lzma.deb": lambda path: archives.make_deb(path, SMALL_FILES, "lzma"),
}


@pytest.fixture(scope="module")
def samples(tmp_path_factory):
    directory = tmp_path_factory.mktemp("samples")
    makers = CHECKED | UNCHECKED
    return {name: make(directory / name).read_bytes() for name, make in makers.items()}


@pytest.mark.parametrize("name", CHECKED)
def test_truncation_is_always_noticed(samples, name):
    data = samples[name]
    # A deb's last byte may be padding.
    for size in [*range(0, len(data) - 1, 37), *range(len(data) - 30, len(data) - 1)]:
        with pytest.raises(MalformedError):
            read(data[:size], name)


@pytest.mark.parametrize("name", CHECKED)
def test_a_flipped_byte_never_changes_content(samples, name):
    data = samples[name]
    for offset in range(0, len(data), 13):
        with contextlib.suppress(MalformedError):
            found = read(flip(data, offset), name).contents
            if name.endswith(".zip"):  # No checksum covers its names and file types.
                assert set(found.values()) <= set(SMALL_FILES.values())
            else:
                assert found == leaves(SMALL_FILES)


@settings(max_examples=600, derandomize=True, database=None, deadline=None)
@given(
    name=st.sampled_from([*CHECKED, *UNCHECKED]),
    # Small offsets of either sign fall in headers and trailers.
    edits=st.lists(st.tuples(st.integers(-400, 8000), st.binary(min_size=1, max_size=8))),
    threads=st.integers(1, 2),
)
def test_only_our_errors_escape(samples, name, edits, threads):
    data = bytearray(samples[name])
    for offset, replacement in edits:
        offset %= len(data)
        data[offset : offset + len(replacement)] = replacement
    with contextlib.suppress(MalformedError, LimitError):
        read(bytes(data), name, threads=threads, max_file_size=1 << 20)
