"""Reads what a client sent into a type. A mistake in it is a RequestError that names the field."""

import codecs
from collections.abc import Mapping
from typing import TypeVar

import msgspec

from symserver.wire.errors import RequestError

Decoded = TypeVar("Decoded")


def decode_body(body: bytes, kind: type[Decoded]) -> Decoded:
    """Decodes JSON. It may start with a BOM, as a file that was saved on Windows often does."""
    try:
        return msgspec.json.decode(body.removeprefix(codecs.BOM_UTF8), type=kind)
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        raise RequestError(str(error)) from None


def decode_options(options: Mapping[str, object], kind: type[Decoded]) -> Decoded:
    """Converts a query's options, whose numbers and booleans come as text."""
    try:
        return msgspec.convert(dict(options), kind, strict=False)
    except (msgspec.ValidationError, UnicodeError) as error:
        raise RequestError(str(error)) from None
