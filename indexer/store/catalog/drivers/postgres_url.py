"""Reads a PostgreSQL URL as psql's library, libpq, does.

asyncpg's own reader takes a parameter that it does not know for a setting of the server, and
overlooks demands for security in the environment and in a service file. No message here quotes a
value: in a mistyped URL, any of them may be a piece of the password.
"""

import configparser
import os
import re
from typing import NamedTuple
from urllib.parse import unquote

from indexer.base.errors import StoreError

# libpq's parameters, up to version 18, are in these three groups.
_HONOURED = frozenset(
    {"host", "hostaddr", "port", "dbname", "user", "password", "passfile", "service"}
    | {"connect_timeout", "target_session_attrs", "load_balance_hosts", "krbsrvname", "gsslib"}
    | {"options", "application_name", "fallback_application_name", "sslmode", "sslnegotiation"}
    | {"sslrootcert", "sslcrl", "sslcrldir", "sslcert", "sslkey", "sslpassword"}
    | {"ssl_min_protocol_version", "ssl_max_protocol_version"}
)
# The driver finds dead connections by its own polling, and always speaks UTF-8.
_IGNORED = frozenset(
    {"keepalives", "keepalives_idle", "keepalives_interval", "keepalives_count", "tcp_user_timeout"}
    | {"client_encoding", "sslcompression", "sslkeylogfile", "gssdelegation"}
    | {"max_protocol_version"}
)
# asyncpg cannot do what these ask for, except with the values that are listed.
_LIMITED = {
    "channel_binding": ("prefer", "disable"),
    "gssencmode": ("prefer", "disable"),
    "sslcertmode": ("allow",),
    "sslsni": ("1",),
    "min_protocol_version": ("3.0",),
    "replication": ("0", "false", "off", "no"),
    **dict.fromkeys(["require_auth", "requirepeer", "scram_client_key", "scram_server_key"], ()),
    **dict.fromkeys(["oauth_issuer", "oauth_client_id", "oauth_client_secret", "oauth_scope"], ()),
}
_KNOWN = _HONOURED | _IGNORED | _LIMITED.keys()
_CHOICES = {
    "sslmode": ("disable", "allow", "prefer", "require", "verify-ca", "verify-full"),
    "sslnegotiation": ("postgres", "direct"),
    "load_balance_hosts": ("disable", "random"),
    "gsslib": ("gssapi", "sspi"),
    "target_session_attrs": (
        ("any", "read-write", "read-only", "primary", "standby", "prefer-standby")
    ),
}
# The variables that are not simply PG and the parameter's name without its underscores.
_VARIABLES = {
    "dbname": "PGDATABASE",
    "application_name": "PGAPPNAME",
    "connect_timeout": "PGCONNECT_TIMEOUT",
}
_ALIASES = {
    ("ssl", "true"): "require",
    ("requiressl", "1"): "require",
    ("requiressl", "0"): "prefer",
}
_URL = re.compile(
    r"\w+://(?:(?P<user>[^:/?]*)(?::(?P<password>(?:(?!\?\w+=)[^/])*))?@)?"
    r"(?P<hosts>[^/?]*)(?:/(?P<dbname>[^?]*))?(?:\?(?P<query>.*))?"
)
_HOST = re.compile(r"(?:\[([^]]+)\]|([^:]*))(?::(.*))?")


class PostgresHost(NamedTuple):
    name: str  # what its certificate must say; empty for the default socket
    address: str
    port: int


class PostgresUrl:
    """The parameters of the URL, then those of its service, then those of the environment."""

    def __init__(self, url: str) -> None:
        given = _split(url)
        if service := given.get("service") or os.environ.get("PGSERVICE"):
            given = _read_service(service) | given
        self.parameters = {name: text for name, text in (_environment() | given).items() if text}
        self._settle_sslmode()
        _check(self.parameters)
        self.hosts = _hosts(self.parameters)

    def server_settings(self) -> dict[str, str]:
        """What is no parameter of libpq, such as search_path, is for the server to judge."""
        given = self.parameters
        settings = {name: given[name] for name in given if name == "options" or name not in _KNOWN}
        application = given.get("application_name") or given.get("fallback_application_name")
        return settings | {"application_name": application or "symserver"}

    def _settle_sslmode(self) -> None:
        default = "require" if os.environ.get("PGREQUIRESSL") == "1" else "prefer"
        if self.parameters.get("sslrootcert") != "system":
            self.parameters.setdefault("sslmode", default)
        elif self.parameters.setdefault("sslmode", "verify-full") != "verify-full":
            # Anyone can get a certificate from the system's authorities, for a name of their own.
            raise StoreError("sslrootcert=system needs sslmode=verify-full")


def _split(url: str) -> dict[str, str]:
    if (parts := _URL.fullmatch(url)) is None:
        raise StoreError("the URL is not valid")
    places = [place.groups("") for place in map(_HOST.match, parts["hosts"].split(",")) if place]
    pieces = {name: parts[name] for name in ("user", "password", "dbname")}
    pieces["host"] = ",".join(ipv6 or name for ipv6, name, _ in places)
    pieces["port"] = ",".join(port for _, _, port in places)
    given = {name: unquote(text) for name, text in pieces.items() if text and text.strip(",")}
    for pair in filter(None, (parts["query"] or "").split("&")):
        name, equals, text = map(unquote, pair.partition("="))
        if not equals:
            raise StoreError("the URL is not valid: one of its parameters has no `=`")
        if (name, text) in _ALIASES:
            name, text = "sslmode", _ALIASES[name, text]
        elif name == "database":
            name = "dbname"
        elif name == "options" or name not in _KNOWN:  # URL builders write a space as a plus
            text = unquote(pair.partition("=")[2].replace("+", " "))
        given[name] = text
    return given


def _read_service(service: str) -> dict[str, str]:
    own = os.environ.get("PGSERVICEFILE") or os.path.expanduser("~/.pg_service.conf")
    shared = os.environ.get("PGSYSCONFDIR", "/etc/postgresql-common") + "/pg_service.conf"
    for path in (own, shared):
        services = configparser.ConfigParser(interpolation=None, strict=False)
        try:
            services.read(path)
        except (configparser.Error, UnicodeError):
            raise StoreError(f"{path} is not a valid service file") from None
        if services.has_section(service):
            return dict(services[service])
    raise StoreError(f"its service is in neither {own} nor {shared}, or they cannot be read")


def _environment() -> dict[str, str]:
    variables = {n: _VARIABLES.get(n, "PG" + n.replace("_", "").upper()) for n in _KNOWN}
    return {name: os.environ.get(variable, "") for name, variable in variables.items()}


def _check(parameters: dict[str, str]) -> None:
    for name, text in parameters.items():
        if "\0" in name + text:
            raise StoreError("the URL is not valid: it has %00")
        if name in _CHOICES and text not in _CHOICES[name]:
            raise StoreError(f"{name} must be one of {', '.join(_CHOICES[name])}")
        if name in _LIMITED and text not in _LIMITED[name]:
            allowed = " or ".join(_LIMITED[name])
            message = f"{name} is " + (f"supported only as {allowed}" if allowed else "unsupported")
            if name in ("channel_binding", "gssencmode", "require_auth"):
                message += ": to be sure of the server, give sslmode=verify-full in its place"
            raise StoreError(message)
    if not re.fullmatch(r"-?[0-9]{1,9}", parameters.get("connect_timeout", "0")):
        raise StoreError("connect_timeout must be a whole number of seconds")


def _hosts(parameters: dict[str, str]) -> list[PostgresHost]:
    lists = [parameters.get(name, "").split(",") for name in ("host", "hostaddr", "port")]
    count = max(map(len, lists[:2]))
    names, addresses, ports = (each * count if len(each) == 1 else each for each in lists)
    if not len(names) == len(addresses) == len(ports):
        raise StoreError("the URL is not valid: host, hostaddr and port differ in number")
    if not all(re.fullmatch(r"[0-9]{0,5}", port) and int(port or 0) < 1 << 16 for port in ports):
        raise StoreError("the URL is not valid: a port is no number (in a password, / must be %2F)")
    return [
        PostgresHost(name or address, address or name, int(port or 5432))
        for name, address, port in zip(names, addresses, ports, strict=True)
    ]
