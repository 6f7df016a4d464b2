"""Lists the interface as users meet it, one item a line.

An item is `THING` or `THING: FACT`. Every item is a promise that must stay, but for
`THING: required`. That is a duty of the caller's, so it may go, and may not be laid on old callers.
"""

import enum
import inspect
import re
import sys
import tomllib
import typing
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import msgspec

import symserver as package
from tests.promises import internals
from tests.promises.builds import BUILDS, CODE
from tests.promises.release_store import RECORDED, Store
from tests.support.product import symserver, wait_until
from tests.support.tools import run, write_files

RECORD = RECORDED / "interface.txt"
_ROOT = Path(__file__).parents[2]
_REQUIRED = ": required"
_LLVM = "llvm-symbolizer-symserver"
# What is accepted though no help lists it. Each is tried.
_LLVM_SPELLINGS = (
    "-f --functions -demangle=true -demangle=false --inlining=true --inlining=false".split()  # noqa: SIM905
)
_FLAG_LINE = re.compile(r"(?m)^  (-\S.*?)(?:  .*)?$")


def _llvm_symbolizer(*arguments):
    """Started as its installed script starts it, which may be older than the checkout."""
    target = tomllib.loads((_ROOT / "pyproject.toml").read_text())["project"]["scripts"][_LLVM]
    code = f"import pkgutil, sys; sys.exit(pkgutil.resolve_name({target!r})())"
    return run(sys.executable, "-c", code, *arguments, env={"NO_COLOR": 1})


def _help(*command):
    return symserver(*command, "--help", env={"NO_COLOR": 1}).stdout


def _flags(command, text):
    thing = f"command {command}"
    yield thing
    usage = text.partition("\n\n")[0]
    needed = usage
    while (shorter := re.sub(r"\[[^][]*\]|\([^()]*\)", "", needed)) != needed:
        needed = shorter
    for line in _FLAG_LINE.findall(text):
        spellings = [spelling.partition(" ") for spelling in line.split(", ")]
        value = spellings[-1][2]
        is_required = spellings[0][0] in needed.split()
        for flag, _, _ in spellings:
            yield f"{thing} {flag}"
            yield f"{thing} {flag}: takes {'a value' if value else 'no value'}"
            if value.startswith("{"):
                yield from (f"{thing} {flag}: may be {word}" for word in value[1:-1].split(","))
        if is_required:
            yield f"{thing} {spellings[-1][0]}{_REQUIRED}"
    section = re.search(r"(?s)\npositional arguments:\n(.*?)\n\n", text)
    for number, name in enumerate(re.findall(r"(?m)^  (\S+)", section[1] if section else ""), 1):
        argument = f"{thing} argument{number}"
        yield argument
        if name.startswith("{"):
            yield from (f"{argument}: may be {word}" for word in name[1:-1].split(","))
        if f"[{name} ...]" in " ".join(usage.split()):
            yield f"{argument}: may be repeated"
        if name in needed.split():
            yield argument + _REQUIRED


def _commands():
    top = _help()
    names = re.findall(r"(?m)^  (\w[\w-]*) ", top.partition("\ncommands:")[2])
    yield from _flags("symserver", top)
    with ThreadPoolExecutor(2) as threads:
        for name, text in zip(names, threads.map(_help, names), strict=True):
            yield from _flags(f"symserver {name}", text)
    yield from _flags(_LLVM, _llvm_symbolizer("--help"))
    _llvm_symbolizer(*_LLVM_SPELLINGS)
    yield from (f"command {_LLVM} {word}: is accepted" for word in _LLVM_SPELLINGS)


def _settings(directory):
    def complaints(*arguments, **env):
        # This stops at its own wrong usage once the settings are read, and so opens nothing.
        return symserver("pin", "--remove", *arguments, env=env, status=2).stderr

    example = (_ROOT / "config.example.toml").read_text()
    lines = dict(re.findall(r"(?m)^#(\w+) = (.*)$", example))
    config = "".join(f"{name} = {value}\n" for name, value in lines.items())
    write_files(directory, {"all.toml": config, "bad.toml": 'access_log = "?"'})
    refusal = complaints("--config", directory / "all.toml")
    assert refusal == complaints(), f"A setting of config.example.toml is refused: {refusal}"
    yield from (f"setting {name}" for name in lines)
    # A path or a text takes any value, so only the hint for a near miss shows that it is read.
    hints = complaints(**{f"SYMSERVER_{name.upper()}_": "1" for name in lines})
    yield from (f"variable {name}" for name in re.findall(r"\bSYMSERVER_\w*[A-Z]\b", hints))
    refusal = complaints(SYMSERVER_CONFIG=directory / "bad.toml")
    if "access_log" in refusal:
        yield "variable SYMSERVER_CONFIG"
        words = re.findall(r"\b(?:off|text|json)\b", refusal.partition("access_log")[2])
        yield from (f"setting access_log: may be {word}" for word in words)


def _fields(thing, schema, definitions, is_input, within=()):
    """By their paths in the JSON, since the names of the types are not promised."""
    yield thing
    if reference := schema.get("$ref"):
        if reference not in within:
            target = definitions[reference.rpartition("/")[2]]
            yield from _fields(thing, target, definitions, is_input, (*within, reference))
        return
    if "type" in schema:
        yield f"{thing}: may be of type {schema['type']}"
    yield from (f"{thing}: may be {value}" for value in schema.get("enum", ()))
    if is_input and "default" in schema:
        yield f"{thing}: defaults to {msgspec.json.encode(schema['default']).decode()}"
    inner = [("", each) for each in schema.get("anyOf", ())]
    inner += [(f".{name}", each) for name, each in schema.get("properties", {}).items()]
    inner += [(f"[{number}]", each) for number, each in enumerate(schema.get("prefixItems", ()))]
    inner += [("[]", schema.get("items")), (".*", schema.get("additionalProperties"))]
    for step, each in inner:
        if isinstance(each, dict):
            yield from _fields(thing + step, each, definitions, is_input, within)
    for name in schema.get("required", ()):
        yield f"{thing}.{name}{_REQUIRED if is_input else ': always given'}"


def _routes(document):
    definitions = document["components"]["schemas"]

    def body(thing, described, is_input):
        yield thing
        for media_type, content in described.get("content", {}).items():
            yield f"{thing}: may be {media_type}"
            if "schema" in content:
                yield from _fields(f"{thing} $", content["schema"], definitions, is_input)

    for path, methods in document["paths"].items():
        for method, operation in methods.items():
            route = f"route {method.upper()} {path}"
            yield route
            if {} in operation["security"]:
                yield f"{route}: needs no token"
            for parameter in operation["parameters"]:
                thing = f"{route} {parameter['in']}.{parameter['name']}"
                yield from _fields(thing, parameter["schema"], definitions, True)
                if parameter["required"]:
                    yield thing + _REQUIRED
            if request := operation.get("requestBody"):
                yield from body(f"{route} request", request, True)
                if request["required"]:
                    yield f"{route} request{_REQUIRED}"
            for status, answer in operation["responses"].items():
                thing = "route * error" if status == "default" else f"{route} {status}"
                yield from body(thing, answer, False)


def _server(directory):
    store = Store.empty(directory)
    # Most series appear only once there is something to count.
    with store.serving(store.tree) as server:
        wait_until(lambda: b'scans_total{outcome="finished"} 1' in server.get("/metrics").body)
        server.symbolize(BUILDS["loose"].id, [CODE, 1])
        yield from _routes(server.get("/openapi.json").json())
        text = server.get("/metrics").body.decode()
    for name, labels in re.findall(r"(?m)^(?!process_)(\w+)(\{.*\})? ", text):
        yield f"metric {name}"
        yield from (f"metric {name}: has label {each}" for each in re.findall(r'(\w+)="', labels))


def _outputs():
    for command, kind in internals.json_outputs().items():
        [schema], definitions = msgspec.json.schema_components([kind])
        name, _, path = command.partition(" .")
        thing = f"output of {name} --json ${'.' * bool(path)}{path}"
        yield from _fields(thing, schema, definitions, False)


def _parameters(thing, function):
    parameters = [p for p in inspect.signature(function).parameters.values() if p.name != "self"]
    for position, parameter in enumerate(parameters, 1):
        item = f"{thing} {parameter.name}="
        yield item
        if parameter.kind in (parameter.POSITIONAL_ONLY, parameter.POSITIONAL_OR_KEYWORD):
            yield f"{item}: is at position {position}"
        if parameter.kind in (parameter.KEYWORD_ONLY, parameter.POSITIONAL_OR_KEYWORD):
            yield f"{item}: may be given by name"
        if parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD):
            yield f"{item}: is {parameter.kind.description}"
        elif parameter.default is parameter.empty:
            yield item + _REQUIRED
        elif isinstance(parameter.default, str | int | float | None):
            yield f"{item}: defaults to {parameter.default!r}"


def _literals(annotation):
    if typing.get_origin(annotation) is typing.Literal:
        return typing.get_args(annotation)
    if isinstance(annotation, enum.EnumType):
        return [member.value for member in annotation]
    return [value for each in typing.get_args(annotation) for value in _literals(each)]


def _class(thing, kind):
    public = [getattr(package, name) for name in package.__all__]
    for base in kind.__mro__[1:-1]:
        if base in public or base.__module__ == "builtins":
            yield f"{thing}: is a kind of {base.__name__}"
    if issubclass(kind, enum.Enum):
        yield from (f"{thing}.{member.name}: is {member.value!r}" for member in kind)
        return
    if issubclass(kind, msgspec.Struct) or inspect.isfunction(kind.__init__):
        yield from _parameters(thing, kind)
    if issubclass(kind, Exception):
        yield from (f"{thing}.{name}" for name in vars(kind("a message")))
    for name, annotation in typing.get_type_hints(kind).items():
        if not name.startswith("_"):
            yield f"{thing}.{name}"
            yield from (f"{thing}.{name}: may be {value!r}" for value in _literals(annotation))
    for name in set(dir(kind)) - set(dir(Exception)):
        if not name.startswith("_") or name in ("__enter__", "__exit__"):
            yield f"{thing}.{name}"
            if not name.startswith("_") and inspect.isfunction(member := getattr(kind, name)):
                yield from _parameters(f"{thing}.{name}", member)


def _python():
    for name in package.__all__:
        thing, value = f"python symserver.{name}", getattr(package, name)
        yield thing
        if inspect.isclass(value):
            yield from _class(thing, value)
        elif inspect.isfunction(value):
            yield from _parameters(thing, value)


def current(directory):
    return {*_commands(), *_settings(directory), *_server(directory), *_outputs(), *_python()}


def recorded():
    return set(RECORD.read_text().splitlines())


def breaches(old, new):
    found = [f"gone: {item}" for item in old - new if not item.endswith(_REQUIRED)]
    for item in new - old:
        # What is required of a new command, route, function or object binds no earlier caller.
        owner = re.sub(r"[ .][^ .]+$", "", item.removesuffix(_REQUIRED))
        if item.endswith(_REQUIRED) and owner in old:
            found.append(f"new: {item}")
    return sorted(found)


def record(directory):
    items = current(directory)
    if broken := breaches(recorded(), items):
        raise SystemExit("\n".join(["Nothing was recorded, since promises are broken:", *broken]))
    RECORD.write_text("".join(f"{item}\n" for item in sorted(items)))
