"""Declares a setting as a field of a group, and reads its value.

The other functions here are the types of settings. Each takes a value from TOML, or the text of a
flag or variable. For a bad value it raises ValueError with the words that follow "must be".
"""

import os
import re
from collections.abc import Callable
from typing import Any, ClassVar, NamedTuple, TypeVar, cast

import msgspec

Value = TypeVar("Value")

# Among the paths to scan, this marks the name of an image in a registry.
REGISTRY_PREFIX = "docker://"

_QUANTITY = re.compile(r"\s*([0-9][0-9_]*(?:\.[0-9]+)?)\s*([a-zA-Z]*)\s*")
_SIZE_UNITS = {"": 1, "b": 1} | {
    prefix + suffix: base**power
    for power, prefix in enumerate("kmgt", 1)
    for suffix, base in (("", 1024), ("ib", 1024), ("b", 1000))
}
_TIME_UNITS = {"": 1, "ms": 0.001, "s": 1, "m": 60, "min": 60, "h": 3600, "d": 86400, "w": 604800}
_BOOLEANS = {"true": True, "yes": True, "on": True, "1": True}
_BOOLEANS |= {"false": False, "no": False, "off": False, "0": False}


class SettingDeclaration(NamedTuple):
    parse: Callable[[object], Any]
    default: object  # as a user would write it, such as "20GiB"; None if there is no default
    help: str
    is_secret: bool  # its value may hold a password, so no message repeats it


def setting(
    parse: Callable[[object], Value], default: object, help: str, *, is_secret: bool = False
) -> Value:
    """A field of a `SettingGroup` that users can set by its name."""
    return cast(Value, SettingDeclaration(parse, default, help, is_secret))


class _GroupType(msgspec.StructMeta):
    """Moves a group's declarations into `declarations`, and leaves their defaults as the fields."""

    def __new__(
        cls, name: str, bases: tuple[type, ...], body: dict[str, Any], **options: Any
    ) -> "_GroupType":
        declared = {key: each for key, each in body.items() if isinstance(each, SettingDeclaration)}
        for key, each in declared.items():
            body[key] = None if each.default is None else each.parse(each.default)
        return super().__new__(cls, name, bases, body | {"declarations": declared}, **options)


# These are not dataclasses, since making those took a sixth of the time of a short command.
class SettingGroup(msgspec.Struct, metaclass=_GroupType, frozen=True):
    """Settings that some code takes together. `symserver.settings` collects the groups."""

    declarations: ClassVar[dict[str, SettingDeclaration]]

    def __repr__(self) -> str:
        secret = {name for name, declared in self.declarations.items() if declared.is_secret}
        shown = (name for name in self.__struct_fields__ if name not in secret)
        fields = ", ".join(f"{name}={getattr(self, name)!r}" for name in shown)
        return f"{type(self).__name__}({fields})"


def _quantity(value: object, units: dict[str, float] | dict[str, int], expected: str) -> float:
    match = _QUANTITY.fullmatch(str(value))
    if not match or match[2].lower() not in units or len(match[1]) > 18:
        raise ValueError(expected)
    return float(match[1].replace("_", "")) * units[match[2].lower()]


def size(value: object) -> int:
    return int(_quantity(value, _SIZE_UNITS, 'a size, such as 4096, "500MB" or "20GiB"'))


def duration(value: object) -> float:
    return _quantity(value, _TIME_UNITS, 'a time, such as 90, "5m" or "30d"')


def positive(parse: Callable[[object], Value]) -> Callable[[object], Value]:
    def check(value: object) -> Value:
        if not (number := parse(value)):
            raise ValueError("more than 0")
        return number

    return check


def with_unit(parse: Callable[[object], Value], example: str) -> Callable[[object], Value]:
    """For limits that delete builds: a bare 30, meant as days, would be taken as seconds."""

    def check(value: object) -> Value:
        if (number := parse(value)) and not str(value).strip()[-1].isalpha():
            raise ValueError(f'0 or a number with its unit, such as "{example}"')
        return number

    return check


def size_from(least: str) -> Callable[[object], int]:
    def check(value: object) -> int:
        if (number := size(value)) < size(least):
            raise ValueError(f'at least "{least}"')
        return number

    return check


def integer(lowest: int, highest: int = 10**12) -> Callable[[object], int]:
    def parse(value: object) -> int:
        digits = str(value).strip().replace("_", "")
        if not re.fullmatch(r"[0-9]{1,13}", digits) or not lowest <= int(digits) <= highest:
            upper = f"to {highest}" if highest < 10**12 else "up"
            raise ValueError(f"a whole number from {lowest} {upper}")
        return int(digits)

    return parse


def boolean(value: object) -> bool:
    if (word := str(value).strip().lower()) not in _BOOLEANS:
        raise ValueError("true or false")
    return _BOOLEANS[word]


def text(value: object) -> str:
    if not isinstance(value, str) or not value.strip() or "\0" in value:
        raise ValueError("a text in quotes that is not empty")
    return value


def texts(value: object) -> tuple[str, ...]:
    """A list of texts. A single text counts as a list of one."""
    if not isinstance(value, list | tuple | str):
        raise ValueError('a list of texts, such as ["a", "b"]')
    return tuple(map(text, [value] if isinstance(value, str) else value))


def path(value: object) -> str:
    return os.path.expanduser(text(value))


def paths(value: object) -> tuple[str, ...]:
    return tuple(map(path, texts(value)))


def platforms(value: object) -> tuple[str, ...]:
    listed = tuple(each.strip() for part in texts(value) for each in part.split(","))
    if not all(re.fullmatch(r"[a-z0-9]+/[a-z0-9_]+(/[a-z0-9.]+)?", each) for each in listed):
        raise ValueError('platforms such as "linux/amd64" or "linux/arm/v7"')
    return listed


def patterns(value: object) -> tuple[re.Pattern[str], ...]:
    try:
        return tuple(map(re.compile, texts(value)))
    except re.error as error:
        raise ValueError(f"regular expressions ({error})") from None


def address(value: object) -> tuple[str, int]:
    """The host and the port. An empty host stands for every interface."""
    match = re.fullmatch(r"(?:\[([^\]]+)\]|([^:\s\[\]]*)):([0-9]{1,5})", str(value).strip())
    if not match or int(match[3]) > 65535:
        raise ValueError('HOST:PORT, such as "127.0.0.1:8002" or "[::]:8002"')
    return match[1] or match[2], int(match[3])


def one_of(*words: str) -> Callable[[object], str]:
    def parse(value: object) -> str:
        if (word := str(value).strip().lower()) not in words:
            raise ValueError(f"one of {', '.join(words)}")
        return word

    return parse


def prefix_maps(value: object) -> tuple[tuple[str, str], ...]:
    pairs = [item.partition("=") for item in texts(value)]
    if not all(equals and os.path.isabs(path(target or ".")) for _, equals, target in pairs):
        raise ValueError('like "/build/src=/srv/sources/app", with an absolute path after the =')
    return tuple((prefix, path(target)) for prefix, _, target in pairs)


def postgres_url(value: object) -> str:
    if not isinstance(value, str) or not re.fullmatch(r"postgres(ql)?://\S*", value.strip()):
        raise ValueError("a URL like postgresql://USER@HOST/DATABASE")
    return value.strip()


def bucket_url(value: object) -> str:
    url = str(value).strip().rstrip("/")
    if not re.fullmatch(r"s3://[\w.-]+(/(?!\.\.?(/|$))[\w.=+-]+)*", url, re.ASCII):
        raise ValueError("a URL like s3://BUCKET/PREFIX, of letters, digits and . _ - = +")
    return url
