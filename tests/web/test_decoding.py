import msgspec
import pytest

from symserver.wire.decoding import decode_body, decode_options
from symserver.wire.errors import RequestError


class Asked(msgspec.Struct, forbid_unknown_fields=True):
    lines: int = 0
    name: str = ""
    rest: object = None


def test_a_body_with_a_bom_and_options_as_text():
    assert decode_body('{"lines": 3}'.encode("utf-8-sig"), Asked) == Asked(lines=3)
    assert decode_options({"lines": "3"}, Asked) == Asked(lines=3)


@pytest.mark.parametrize(
    ("decode", "sent", "cause"),
    [
        (decode_body, b'{"lines": "3"}', "lines"),
        (decode_body, b'{"name": "\xff"}', "utf-8"),
        (decode_body, b'{"rest": ' + b"[" * 100_000, "recursion"),
        (decode_options, {"lines": "many"}, "lines"),
        (decode_options, {"\udcff": "1"}, "utf-8"),
    ],
    ids=range(5),
)
def test_a_mistake_is_the_clients_error(decode, sent, cause):
    with pytest.raises(RequestError, match=f"(?i){cause}"):
        decode(sent, Asked)
