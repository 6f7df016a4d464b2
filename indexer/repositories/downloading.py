"""Downloads the files that an index lists."""

from pathlib import Path

from indexer.base.errors import store_write_error
from indexer.network.failures import NetworkError
from indexer.network.http import HttpClient
from indexer.repositories.model import OfferedPackage, Repository, RepositoryFile


def download_files(
    repository: Repository, package: OfferedPackage, targets: dict[Path, RepositoryFile]
) -> None:
    """Runs in a worker, which unlike a thread can be stopped in the middle of a download."""
    try:
        for target, file in targets.items():
            repository.download(file, target)
            repository.check_package(package, target)
    except OSError as error:
        raise store_write_error(error) from error


def download_listed(http: HttpClient, url: str, file: RepositoryFile, target: Path) -> None:
    """Leaves no `target` unless it has the size and checksum that the index gave."""
    size = http.download(url, target, file.size, file.checksum)
    if size != file.size:
        target.unlink()
        raise NetworkError(url, f"it has {size} bytes, and the index says {file.size}")
