"""What a scan reports at its end."""

import msgspec

from indexer.base.text import path_text


class ScanFailure(msgspec.Struct):
    path: str
    error: str
    # False if the file is unchanged since an earlier scan reported the same error.
    new: bool


class ScanSummary(msgspec.Struct):
    files_seen: int = 0
    files_unchanged: int = 0
    files_read: int = 0
    files_read_elsewhere: int = 0  # by other indexers that share the scan
    files_changing: int = 0  # being written or deleted; left for the next pass
    elf_files: int = 0
    elf_files_without_id: int = 0  # whether they were stored under a content id, or skipped
    elf_files_skipped: int = 0
    containers_unopened: int = 0  # among the files that were read and their members
    files_added: int = 0
    bytes_added: int = 0
    bytes_stored: int = 0
    builds_added: int = 0  # how many builds got a file
    build_ids: list[str] = []  # of the files that were added
    content_ids: list[str] = []  # of those among them that have no build-id
    sources_found: int = 0
    builds_prepared: int = 0
    conflicts: list[str] = []
    failed: list[ScanFailure] = []
    seconds: float = 0.0

    def note_failure(self, path: str, cause: str, new: bool) -> None:
        path = path.removesuffix("/.")  # an unlistable directory is visited as "DIR/."
        self.failed.append(ScanFailure(path_text(path), cause, new))
