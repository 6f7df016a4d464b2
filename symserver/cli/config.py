"""Settings: a flag beats a SYMSERVER_* variable, which beats the file, which beats the default."""

import argparse
import dataclasses
import os
import re
from collections.abc import Callable, Iterable
from typing import Any

from indexer.base.errors import os_cause
from indexer.base.limits import Budgets, Limits
from indexer.base.text import detect_encoding
from indexer.inputs.options import Retention, ScanOptions
from indexer.store.backends import Backends
from symserver.cli import values
from symserver.cli.console import UsageError, warn
from symserver.options import Federation, WebOptions

_PREFIX = "SYMSERVER_"
_SECRETS = ("token", "upstreams", "catalog", "blobs")

PARSERS: dict[str, Callable[[object], Any]] = {
    "data": values.path,
    "catalog": values.postgres_url,
    "blobs": values.bucket_url,
    "lease_time": values.positive(values.duration),
    "server": values.text,
    "paths": values.paths,
    "exclude": values.patterns,
    "follow_symlinks": values.boolean,
    "prepare": values.boolean,
    "compression_level": values.integer(1, 19),
    "index_sources": values.boolean,
    "source_roots": values.paths,
    "source_maps": values.prefix_maps,
    "token": values.text,
    "upstreams": values.upstreams,
    "upstream_timeout": values.positive(values.duration),
    "upstream_miss_time": values.duration,
    "max_upstream_size": values.positive(values.size),
    "max_forwards": values.integer(1),
    "require_read_token": values.boolean,
    "tls_certificate": values.path,
    "tls_key": values.path,
    "max_upload_size": values.positive(values.size),
    "idle_timeout": values.positive(values.duration),
    "share_port": values.boolean,
    "cors": values.boolean,
    "access_log": values.one_of("off", "text", "json"),
    "metadata_timeout": values.duration,
    "home_redirect": values.text,
    "home_html": values.path,
    "max_age": values.with_unit(values.duration, "90d"),
    "max_store_size": values.with_unit(values.size, "500GB"),
    "gc_interval": values.duration,
    "listen": values.address,
    "rescan_interval": values.duration,
    "shutdown_timeout": values.duration,
    "workers": values.integer(0, 1024),
    "cache_size": values.size,
    "memory_size": values.size,
    "prepare_after": values.integer(0),
    "max_file_size": values.positive(values.size),
    "max_source_size": values.positive(values.size),
    "max_archive_depth": values.integer(1, 64),
    "max_inline_depth": values.integer(1, 1 << 16),
    "max_reference_depth": values.integer(1, 1 << 16),
    "max_worker_memory": values.size_from("64MiB"),  # with less, a worker cannot even start
    "decode_timeout": values.positive(values.duration),
    "index_timeout": values.positive(values.duration),
    "max_worker_deaths": values.integer(1),
    "set_aside_time": values.duration,
    "max_addresses": values.integer(1),
    "max_variable_addresses": values.integer(1),
    "max_request_size": values.positive(values.size),
    "max_pending_requests": values.integer(1),
}


@dataclasses.dataclass(frozen=True)
class Settings:
    """config.example.toml explains each."""

    data: str | None = None
    server: str | None = None
    paths: tuple[str, ...] = ()
    token: str | None = dataclasses.field(default=None, repr=False)
    listen: tuple[str, int] = ("127.0.0.1", 8002)
    rescan_interval: float = 300
    shutdown_timeout: float = 30
    backends: Backends = dataclasses.field(default_factory=Backends)
    scan: ScanOptions = dataclasses.field(default_factory=ScanOptions)
    retention: Retention = dataclasses.field(default_factory=Retention)
    federation: Federation = dataclasses.field(default_factory=Federation)
    web: WebOptions = dataclasses.field(default_factory=WebOptions)
    budgets: Budgets = dataclasses.field(default_factory=Budgets)
    limits: Limits = dataclasses.field(default_factory=Limits)

    @property
    def names_a_store(self) -> bool:
        return bool(self.data) or not self.backends.are_embedded

    @property
    def data_directory(self) -> str:
        home = os.environ.get("XDG_DATA_HOME") or os.path.expanduser("~/.local/share")
        return self.data or os.path.join(home, "symserver")


def load_settings(arguments: argparse.Namespace) -> Settings:
    file = arguments.config or os.environ.get(f"{_PREFIX}CONFIG")
    chosen: dict[str, Any] = {}
    for layer in (
        settings_in_file(file) if file else {},
        _from_environment(),
        _from_flags(arguments),
    ):
        # --data also beats a server in the file.
        if layer.keys() & {"data", "catalog"} and "server" not in layer:
            chosen.pop("server", None)
        chosen |= layer

    def take(group: type[Any]) -> Any:
        names = [field.name for field in dataclasses.fields(group)]
        return group(**{name: chosen.pop(name) for name in names if name in chosen})

    groups = {
        field.name: take(type(field.default_factory()))
        for field in dataclasses.fields(Settings)
        if field.default_factory is not dataclasses.MISSING
    }
    return Settings(**groups, **chosen)


def parse_setting(name: str, value: object, where: str) -> Any:
    try:
        return PARSERS[name](value)
    except ValueError as error:
        given = "" if name in _SECRETS else f", not {value!r}"
        raise UsageError(f"{where} must be {error}{given}") from None


def _suggest(name: str, known: Iterable[str]) -> str:
    import difflib

    nearest = difflib.get_close_matches(name, list(known), n=1, cutoff=0.5)
    return f"did you mean {nearest[0]}?" if nearest else "config.example.toml lists the settings"


def _from_flags(arguments: argparse.Namespace) -> dict[str, Any]:
    given = {name: getattr(arguments, name, None) for name in PARSERS}
    return {
        name: parse_setting(name, value, "--" + name.replace("_", "-"))
        for name, value in given.items()
        if value is not None and value != []
    }


def _from_environment() -> dict[str, Any]:
    names = {_PREFIX + name.upper(): name for name in PARSERS}
    found = {}
    for variable, value in os.environ.items():
        if variable in names and value:
            name = names[variable]
            parts = [part for part in value.split(os.pathsep) if part]  # as in "$MORE:/srv"
            found[name] = parse_setting(
                name, parts if PARSERS[name] is values.paths else value, variable
            )
        elif variable.startswith(_PREFIX) and variable not in names:
            _warn_if_mistyped(variable, names)
    return found


def _warn_if_mistyped(variable: str, names: Iterable[str]) -> None:
    import difflib

    # Only near misses: Kubernetes sets SYMSERVER_PORT and the like for a service of this name.
    stems = [name.removeprefix(_PREFIX) for name in names]
    if nearest := difflib.get_close_matches(variable.removeprefix(_PREFIX), stems, 1, 0.75):
        warn(f"{variable} is not a setting; did you mean {_PREFIX}{nearest[0]}?")


def settings_in_file(file: str) -> dict[str, Any]:
    import tomllib

    try:
        with open(file, "rb") as stream:
            raw = stream.read()
        document = tomllib.loads(_as_toml_text(raw))
    except OSError as error:
        raise UsageError(f"{file}: {os_cause(error)}") from None
    except (tomllib.TOMLDecodeError, UnicodeError) as error:
        raise UsageError(f"{file} is not valid TOML: {error}") from None
    found = {}
    directory = os.path.dirname(os.path.abspath(file))
    for name, value in document.items():
        if isinstance(value, dict):
            raise UsageError(f"{file}: there is no table [{name}]; settings stand at the top")
        if name not in PARSERS:
            raise UsageError(f"{file}: unknown setting {name}; {_suggest(name.lower(), PARSERS)}")
        found[name] = parse_setting(name, value, f"{file}: {name}")
        # Paths in a file are relative to the file: cron and systemd start in other directories.
        if PARSERS[name] is values.path:
            found[name] = os.path.join(directory, found[name])
        elif PARSERS[name] is values.paths:
            found[name] = tuple(os.path.join(directory, path) for path in found[name])
    return found


def _as_toml_text(raw: bytes) -> str:
    """Undoes what editors and web pages do to a file, where TOML would refuse it."""
    encoding = detect_encoding(raw)
    # A stray Latin-1 byte is harmless in a comment, and in a path it is what the disk has.
    text = raw.decode(encoding, "surrogateescape" if encoding.startswith("utf-8") else "strict")
    text = re.sub(r"\r+\n?", "\n", text).rstrip("\x1a\0")
    blanks = r"[ \t\xa0\udca0]*"  # with the no-break space, in Unicode and in Latin-1
    text = re.sub(rf"(?m)^{blanks}|{blanks}$", "", text)
    return re.sub(rf"(?m)^(\w+){blanks}={blanks}", r"\1 = ", text)
