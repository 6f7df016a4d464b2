"""How to scan, and what to keep."""

import re

from indexer.base.settings import (
    SettingGroup,
    boolean,
    duration,
    integer,
    paths,
    patterns,
    platforms,
    prefix_maps,
    setting,
    size,
    with_unit,
)


class ScanOptions(SettingGroup, frozen=True):
    compression_level: int = setting(integer(1, 19), 1, "The zstd level of stored files.")
    follow_symlinks: bool = setting(boolean, False, "Follow symbolic links inside a tree.")
    exclude: tuple[re.Pattern[str], ...] = setting(
        patterns, [], "Skip the files and directories whose full path a regular expression matches."
    )
    platforms: tuple[str, ...] = setting(
        platforms, [], "Read only these platforms of a container image, such as linux/amd64."
    )
    prepare: bool = setting(
        boolean,
        False,
        "Make every build's whole lookup table during the scan, ahead of any request.",
    )
    index_sources: bool = setting(boolean, True, "Keep source files.")
    source_roots: tuple[str, ...] = setting(
        paths, [], "Directories, besides the scanned ones, from which sources may be copied."
    )
    source_maps: tuple[tuple[str, str], ...] = setting(
        prefix_maps, [], "Where to find sources whose paths in the DWARF are relative or remapped."
    )
    # The fields below are not settings. `index --force` sets this one, to read unchanged files too.
    force: bool = False
    # The `debuginfod` command sets the rest from elfutils' flags. As in elfutils, the patterns are
    # matched against files, and never against directories.
    only_paths: re.Pattern[str] | None = None
    skip_paths: re.Pattern[str] | None = None
    max_depth: int | None = None
    one_file_system: bool = False
    loose_files: bool = True
    # With None, any package is read, and is recognised by its content.
    package_suffixes: tuple[str, ...] | None = None


class Retention(SettingGroup, frozen=True):
    max_age: float = setting(
        with_unit(duration, "90d"),
        0,
        'Delete builds that go unused for this long, such as "90d"; 0 means never.',
    )
    max_store_size: int = setting(
        with_unit(size, "500GB"),
        0,
        'The most space that stored files may take, such as "500GB"; 0 means no limit.',
    )
    gc_interval: float = setting(duration, "1d", "The pause between the server's runs of `gc`.")
