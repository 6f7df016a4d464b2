"""All the settings, in the groups that the code takes them in.

A setting is declared once, as a field of its group, with its type, default and help. The groups
that `indexer` needs are declared there, since it cannot import this package. A test checks
config.example.toml against the declarations.
"""

import contextlib
import os
import re
from typing import Any
from urllib.parse import unquote, urlsplit

import msgspec
from msgspec.structs import asdict, replace

from indexer.base.limits import Budgets, Limits
from indexer.base.settings import (
    SettingDeclaration,
    SettingGroup,
    address,
    boolean,
    duration,
    integer,
    one_of,
    path,
    paths,
    positive,
    setting,
    size,
    text,
    texts,
)
from indexer.inputs.options import Retention, ScanOptions
from indexer.store.backends import Backends


class Upstream(msgspec.Struct, frozen=True):
    url: str
    headers: tuple[tuple[str, str], ...] = ()  # its credentials

    def __repr__(self) -> str:
        return f"Upstream(url={self.url!r})"


def parse_upstreams(value: object) -> tuple[Upstream, ...]:
    """Reads a list of URLs or of tables with credentials, or one text with several URLs."""
    listed = value.split() if isinstance(value, str) else value
    if not isinstance(listed, list):
        raise ValueError('a list, such as ["https://debuginfod.example.org"]')
    return tuple(_upstream(item if isinstance(item, dict) else {"url": item}) for item in listed)


def _upstream(table: dict[str, object]) -> Upstream:
    url, headers = table.get("url"), table.get("headers", {})
    if unknown := table.keys() - {"url", "token", "headers"}:
        raise ValueError(f"tables of url, token and headers, which {min(unknown)} is not")
    if not isinstance(url, str) or not re.fullmatch(r"https?://[^/?#\s]+[^?#\s]*", url):
        raise ValueError("URLs that start with http:// or https://")
    if not isinstance(headers, dict):
        raise ValueError('tables whose headers are like { X-Api-Key = "secret" }')
    if "token" in table:
        headers = headers | {"Authorization": f"Bearer {table['token']}"}
    if not all(re.fullmatch(r"[\w-]+:[ -~]+", f"{k}:{v}", re.ASCII) for k, v in headers.items()):
        raise ValueError("tables whose token and headers are printable ASCII")
    return Upstream(url.rstrip("/"), tuple((name, str(value)) for name, value in headers.items()))


class Federation(SettingGroup, frozen=True):
    upstreams: tuple[Upstream, ...] = setting(
        parse_upstreams, [], "Debuginfod servers to ask for what the store lacks.", is_secret=True
    )
    upstream_timeout: float = setting(positive(duration), "60s", "How long to wait on an upstream.")
    upstream_miss_time: float = setting(
        duration, "10m", "How long to remember that an upstream answered 404."
    )
    max_upstream_size: int = setting(
        positive(size), "16GiB", "The largest file to fetch from an upstream."
    )
    max_forwards: int = setting(integer(1), 8, "How many servers a request may pass through.")


def parse_declarations(value: object) -> tuple[str, ...]:
    """Reads a list of repositories, or one text that has a repository on each line."""
    lines = filter(str.strip, value.splitlines()) if isinstance(value, str) else None
    return texts(value if lines is None else list(lines))


def parse_names(value: object) -> tuple[str, ...]:
    return texts(value.split() if isinstance(value, str) else value)


class Mirroring(SettingGroup, frozen=True):
    repositories: tuple[str, ...] = setting(
        parse_declarations, [], "Apt and rpm repositories to fetch packages from.", is_secret=True
    )
    prefetch: tuple[str, ...] = setting(
        parse_names, [], "Patterns for the names of packages to fetch before anyone asks."
    )
    refresh_interval: float = setting(duration, "1h", "How long a repository's index stays fresh.")
    repository_timeout: float = setting(
        positive(duration), "60s", "How long to wait on a repository that sends nothing."
    )
    max_package_size: int = setting(
        positive(size), "16GiB", "The largest package to fetch from a repository."
    )
    max_downloads: int = setting(integer(1, 64), 4, "How many packages are fetched at once.")
    # Debuggers give up on a silent server after 90 seconds, and most proxies after 60.
    redirect_interval: float = setting(
        duration, "45s", "How often to redirect a debugger that waits for a package; 0 means never."
    )


def parse_endpoint(value: object) -> str:
    with contextlib.suppress(ValueError):
        if (parts := urlsplit(_upstream({"url": value}).url)).hostname and parts.port != 0:
            return parts.geturl()
    raise ValueError("a URL that starts with http:// or https://, and has no query")


def parse_headers(value: object) -> tuple[tuple[str, str], ...]:
    """Reads a list of NAME=VALUE, or one text in the form of OTEL_EXPORTER_OTLP_HEADERS."""
    items = map(unquote, value.split(",")) if isinstance(value, str) else texts(value)
    found = [re.fullmatch(r" *([\w-]+) *= *([!-~][ -~]*)", item, re.ASCII) for item in items]
    if not all(found):
        raise ValueError('headers like "X-Api-Key=secret", in printable ASCII')
    return tuple((each[1], each[2].rstrip()) for each in found if each)


class OtlpOptions(SettingGroup, frozen=True):
    otlp_endpoint: str | None = setting(
        parse_endpoint,
        None,
        "The OTLP/HTTP back end to which the server forwards profiles.",
        is_secret=True,
    )
    otlp_headers: tuple[tuple[str, str], ...] = setting(
        parse_headers,
        [],
        "Headers to send to the OTLP back end, each as NAME=VALUE.",
        is_secret=True,
    )
    otlp_deadline: float = setting(
        positive(duration), "2s", "How long the server may spend symbolizing an OTLP profile."
    )
    # The two add up to less than the 30 seconds after which the Collector gives up on a request.
    otlp_timeout: float = setting(
        positive(duration), "20s", "How long the OTLP back end may take to answer."
    )


class WebOptions(SettingGroup, frozen=True):
    require_read_token: bool = setting(
        boolean, False, "Require a token for reading, as well as for writing."
    )
    tls_certificate: str | None = setting(
        path, None, "The file with the server's TLS certificate chain, in PEM."
    )
    tls_key: str | None = setting(path, None, "The certificate's private key.")
    max_upload_size: int = setting(positive(size), "16GiB", "The largest upload to accept.")
    idle_timeout: float = setting(positive(duration), "5m", "How long a connection may be idle.")
    share_port: bool = setting(boolean, False, "Let several servers listen on the same port.")
    cors: bool = setting(
        boolean, False, "Send CORS headers, so that pages of other sites can read the answers."
    )
    access_log: str = setting(one_of("off", "text", "json"), "off", "Log each request on stderr.")
    metadata_timeout: float = setting(
        duration, "5s", "How long a /metadata search may take; 0 means no limit."
    )
    home_redirect: str | None = setting(text, None, "The URL to which the home page, /, redirects.")
    home_html: str | None = setting(path, None, "An HTML file to serve as the home page, /.")


class Settings(SettingGroup, frozen=True):
    data: str | None = setting(
        path,
        None,
        "The directory of the store, or of a node's cache (default: ~/.local/share/symserver).",
    )
    server: str | None = setting(text, None, "The server to use (default: from DEBUGINFOD_URLS).")
    token: str | None = setting(text, None, "The token to send to that server.", is_secret=True)
    paths: tuple[str, ...] = setting(
        paths, [], "The files, directories and docker:// images to scan."
    )
    listen: tuple[str, int] = setting(address, "127.0.0.1:8002", "Where the server listens.")
    processes: int = setting(
        integer(0, 1024),
        0,
        "How many processes answer requests; 0 means up to one for each core, as needed.",
    )
    rescan_interval: float = setting(
        duration, "300s", "The pause between scans; 0 means scan only once."
    )
    shutdown_timeout: float = setting(duration, "30s", "How long requests may go on after SIGTERM.")
    backends: Backends = Backends()
    scan: ScanOptions = ScanOptions()
    retention: Retention = Retention()
    federation: Federation = Federation()
    mirroring: Mirroring = Mirroring()
    otlp: OtlpOptions = OtlpOptions()
    web: WebOptions = WebOptions()
    budgets: Budgets = Budgets()
    limits: Limits = Limits()

    @property
    def names_a_store(self) -> bool:
        return bool(self.data) or not self.backends.are_embedded

    @property
    def data_directory(self) -> str:
        home = os.environ.get("XDG_DATA_HOME") or os.path.expanduser("~/.local/share")
        return self.data or os.path.join(home, "symserver")

    def changed(self, **values: Any) -> "Settings":
        """A copy with these values. Each is found by its name, in whichever group it is."""
        for name, group in asdict(self).items():
            if isinstance(group, SettingGroup) and (own := values.keys() & group.__struct_fields__):
                values[name] = replace(group, **{key: values.pop(key) for key in own})
        return replace(self, **values)


DECLARATIONS: dict[str, SettingDeclaration] = {
    name: declared
    for group in (Settings(), *asdict(Settings()).values())
    if isinstance(group, SettingGroup)
    for name, declared in group.declarations.items()
}
