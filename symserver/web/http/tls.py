"""Loads the certificate and the key for HTTPS."""

import ssl
from typing import NoReturn

from indexer.base.errors import Error, os_cause
from symserver.settings import WebOptions


def ssl_context(options: WebOptions) -> ssl.SSLContext | None:
    """None for plain HTTP."""
    certificate, key = options.tls_certificate, options.tls_key
    if certificate is None:
        if key is not None:
            raise Error("tls_key is set without tls_certificate")
        return None
    # OpenSSL's own errors do not say which file is wrong, or how.
    _check_pem("tls_certificate", certificate, "CERTIFICATE")
    _check_pem("tls_key" if key else "tls_certificate", key or certificate, "PRIVATE KEY")

    def refuse_to_prompt() -> NoReturn:
        raise Error(f"the key in {key or certificate} needs a passphrase: give one without")

    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.minimum_version = ssl.TLSVersion.TLSv1_2
    try:
        context.load_cert_chain(certificate, key, refuse_to_prompt)
    except ssl.SSLError as error:
        if error.reason in ("KEY_VALUES_MISMATCH", "NO_CERTIFICATE_ASSIGNED"):
            cause = "the key is not that of the first certificate"
        else:
            cause = (error.reason or "damaged PEM").lower().replace("_", " ")
        files = f"{certificate} and {key}" if key else certificate
        raise Error(f"cannot use {files} for TLS: {cause}") from None
    return context


def _check_pem(setting: str, path: str, label: str) -> None:
    try:
        with open(path, "rb") as file:
            content = file.read(1 << 20)
    except OSError as error:
        raise Error(f"{setting} {path}: {os_cause(error)}") from None
    if f"{label}-----".encode() not in content:
        raise Error(f"{setting} {path} holds no {label.lower()} in PEM form")
