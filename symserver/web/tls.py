"""HTTPS."""

import ssl

from symserver.options import WebOptions


def ssl_context(options: WebOptions) -> ssl.SSLContext | None:
    return None
