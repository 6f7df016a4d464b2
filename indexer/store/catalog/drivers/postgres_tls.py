"""Sets up TLS for PostgreSQL by libpq's rules, and names the file that is at fault."""

import contextlib
import os
import ssl
from collections.abc import Iterator, Mapping
from typing import Any

from indexer.base.errors import StoreError, os_cause

_VERSIONS = {version.name.replace("_", ".").lower(): version for version in ssl.TLSVersion}


class _ContextForHost(ssl.SSLContext):
    """Checks the certificate against `host`, even when the connection goes to a `hostaddr`."""

    host: str

    def wrap_bio(self, *buffers: Any, **options: Any) -> ssl.SSLObject:
        options["server_hostname"] = self.host or options["server_hostname"]
        return super().wrap_bio(*buffers, **options)


def client_context(parameters: Mapping[str, str], host: str) -> ssl.SSLContext:
    context = _ContextForHost(ssl.PROTOCOL_TLS_CLIENT)
    context.host = host
    context.check_hostname = parameters["sslmode"] == "verify-full"
    context.set_alpn_protocols(["postgresql"])
    context.minimum_version = _version(parameters, "ssl_min_protocol_version", "TLSv1.2")
    context.maximum_version = _version(parameters, "ssl_max_protocol_version", "TLSv1.3")
    if parameters["sslmode"] in ("allow", "prefer"):
        context.verify_mode = ssl.CERT_NONE
    else:
        _load_authorities(context, parameters)
    if certificate := _file(parameters, "sslcert", "postgresql.crt"):
        key = _file(parameters, "sslkey", "postgresql.key")
        with _blaming(f"sslcert {certificate} with its sslkey and sslpassword"):
            context.load_cert_chain(certificate, key, lambda: parameters.get("sslpassword", ""))
    return context


def tls_cause(error: ssl.SSLError) -> str:
    if isinstance(error, ssl.SSLCertVerificationError):
        return f"the server's certificate is not trusted: {error.verify_message.rstrip('.')}"
    reason = getattr(error, "reason", None) or "damaged PEM or a wrong passphrase"
    return reason.lower().replace("_", " ") if reason.isupper() else reason


def _load_authorities(context: ssl.SSLContext, parameters: Mapping[str, str]) -> None:
    if parameters.get("sslrootcert") == "system":
        context.set_default_verify_paths()
    elif authorities := _file(parameters, "sslrootcert", "root.crt"):
        with _blaming(f"sslrootcert {authorities}"):
            context.load_verify_locations(authorities)
    elif parameters["sslmode"] == "require":
        context.verify_mode = ssl.CERT_NONE
        return
    else:
        raise StoreError(
            f"sslmode={parameters['sslmode']} needs sslrootcert, or ~/.postgresql/root.crt:"
            " name the authority's certificate, or give sslrootcert=system"
        )
    revoked, directory = _file(parameters, "sslcrl", "root.crl"), parameters.get("sslcrldir")
    if revoked or directory:
        with _blaming(f"sslcrl {revoked or directory}"):
            context.load_verify_locations(revoked, directory)
        context.verify_flags |= ssl.VERIFY_CRL_CHECK_CHAIN


def _version(parameters: Mapping[str, str], name: str, default: str) -> ssl.TLSVersion:
    text = parameters.get(name, default).lower()
    if not text.startswith("tls") or text not in _VERSIONS:
        raise StoreError(f"{name} must be a version such as {default}")
    return _VERSIONS[text]


def _file(parameters: Mapping[str, str], name: str, default_name: str) -> str | None:
    """The readable file that the parameter names, or else the user's default one, if it exists."""
    default = os.path.expanduser(f"~/.postgresql/{default_name}")
    if path := parameters.get(name, default if os.path.exists(default) else None):
        with _blaming(f"{name} {path}"), open(path, "rb"):
            pass
    return path


@contextlib.contextmanager
def _blaming(culprit: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        cause = tls_cause(error) if isinstance(error, ssl.SSLError) else os_cause(error)
        raise StoreError(f"cannot use {culprit}: {cause}") from None
