"""Chooses where the commands that ask questions get their answers."""

import argparse
import os
import re
from typing import TYPE_CHECKING

from indexer.base.errors import Error, MalformedError
from indexer.base.text import arriving_lines
from symserver.cli.config import add_repository_arguments, add_setting_flags
from symserver.cli.console import UsageError, warn, warn_once
from symserver.settings import Settings
from symserver.start_up import importing
from symserver.wire.provider import SymbolProvider

if TYPE_CHECKING:
    from indexer.elf.kallsyms import Kallsyms
    from symserver.client.remote import RemoteSymbolizer
    from symserver.local_files.file_symbolizer import FileSymbolizer
    from symserver.symbolize.local import LocalSymbolizer

_ANSWER_TIMEOUT = 600


def add_server_argument(parser: argparse.ArgumentParser) -> None:
    add_setting_flags(parser, "--server URL")
    add_repository_arguments(parser)


def server_urls(settings: Settings) -> list[str]:
    """The servers to ask. The list is empty when the store is to be read directly."""
    if settings.server or settings.names_a_store or settings.mirroring.repositories:
        return [settings.server] if settings.server else []
    # Beside URLs the variable may hold policies, such as ima:enforcing.
    return [word for word in os.environ.get("DEBUGINFOD_URLS", "").split() if word[:4] != "ima:"]


def headers_from_file() -> dict[str, str]:
    """The headers in DEBUGINFOD_HEADERS_FILE, which other debuginfod clients send too."""
    if not (path := os.environ.get("DEBUGINFOD_HEADERS_FILE")):
        return {}
    with open(path, "rb") as file:
        fields = [line.partition(":") for lines in arriving_lines(file) for line in lines]
    return {name.strip().title(): value.strip() for name, colon, value in fields if colon}


def credentials(settings: Settings) -> dict[str, str]:
    """The headers to send to a server."""
    headers = headers_from_file()
    if settings.token:
        headers["Authorization"] = f"Bearer {settings.token.strip()}"
    if not all(re.fullmatch(r"[\w-]+:[ -~]*", f"{k}:{v}", re.ASCII) for k, v in headers.items()):
        raise UsageError("the token and DEBUGINFOD_HEADERS_FILE must be printable ASCII")
    return headers


def open_server(url: str, settings: Settings) -> "RemoteSymbolizer":
    with importing():
        from symserver.client.remote import FetchOptions, RemoteSymbolizer

    fetching = FetchOptions(settings.federation, settings.limits, settings.retention.max_store_size)
    return RemoteSymbolizer(url, _ANSWER_TIMEOUT, credentials(settings), fetching, warn_once)


def has_something_to_ask(settings: Settings) -> bool:
    is_named = bool(server_urls(settings)) or settings.names_a_store
    has_repositories = bool(settings.mirroring.repositories)
    return is_named or has_repositories or os.path.exists(settings.data_directory)


def open_symbolizer(settings: Settings) -> SymbolProvider:
    if urls := server_urls(settings):
        with importing():
            from symserver.client.chain import ChainedSymbolizer

        return ChainedSymbolizer([open_server(url, settings) for url in urls])
    if not has_something_to_ask(settings):
        raise Error(
            "there is nothing to ask: give --server URL or --data DIR, or set DEBUGINFOD_URLS"
        )
    return open_local(settings)


def open_file_symbolizer(
    settings: Settings, *, outlives_server: bool, deadline: float | None = None
) -> "FileSymbolizer":
    from symserver.local_files.file_symbolizer import FileSymbolizer

    shared = open_symbolizer if has_something_to_ask(settings) else None
    return FileSymbolizer(
        settings, shared, warn, outlives_server=outlives_server, deadline=deadline
    )


def open_local(settings: Settings, *, create: bool = False) -> "LocalSymbolizer":
    with importing():
        from symserver.cli.logs import show_fetches
        from symserver.symbolize.local import LocalSymbolizer

    show_fetches()
    # A command ends too soon to profit from a whole table that is built in the background.
    return LocalSymbolizer(
        settings.changed(prepare_after=0), create=create or bool(settings.mirroring.repositories)
    )


def build_id_of_file(path: str) -> str:
    from indexer.elf.local import ids_of_file

    try:
        ids = ids_of_file(path)
    except MalformedError as error:
        raise MalformedError(f"{path}: {error}") from None
    if not ids:
        raise MalformedError(f"{path} has no build-id: link it with -Wl,--build-id")
    return ids[0]


def read_kallsyms_file(path: str) -> "Kallsyms":
    from indexer.elf.kallsyms import Kallsyms

    try:
        with open(path, "rb") as file:
            return Kallsyms(line for lines in arriving_lines(file) for line in lines)
    except MalformedError as error:
        raise MalformedError(f"{path}: {error}") from None
