"""`GET /openapi.json`. The routes are listed here; their bodies come from the wire types."""

import functools
import re
from collections.abc import Sequence
from importlib.metadata import version
from typing import Annotated, Any, Literal, NamedTuple

import msgspec
from aiohttp import web

from symserver.web.routes.metadata import Key, Matches
from symserver.web.routes.profile import ProfileQuery
from symserver.web.routes.symbolize import MODULE_PARAMETERS
from symserver.wire.crashes.backtraces import BacktraceOptions, BacktraceResponse
from symserver.wire.crashes.blocks import BlocksRequest, BlocksResponse
from symserver.wire.crashes.layouts import LayoutRequest, LayoutResponse
from symserver.wire.crashes.probes import BiasRequest, BiasResponse, CheckRequest, CheckResponse
from symserver.wire.crashes.traces import Trace, TraceOptions, TraceRequest
from symserver.wire.crashes.unwind import UnwindRequest, UnwindResponse
from symserver.wire.errors import ErrorBody
from symserver.wire.inventory.fetching import FetchRequest, FetchResponse
from symserver.wire.inventory.holdings import Holdings
from symserver.wire.inventory.named_builds import NamedBuilds
from symserver.wire.inventory.offers import NotStoredBody, ReleaseAnswer, ReleaseRequest
from symserver.wire.inventory.search import LONGEST_QUERY, Found
from symserver.wire.inventory.status import Status
from symserver.wire.inventory.uploads import Missing, MissingQuery, Uploaded
from symserver.wire.otlp import PROFILES_PATH, PROTOBUF
from symserver.wire.profiles import ProfileResponse, Weight
from symserver.wire.request import Module, Request, SliceRequest
from symserver.wire.response import (
    DETAILED_COMPACT,
    CompactModuleResult,
    CompactResponse,
    ModuleResult,
    Response,
)

routes = web.RouteTableDef()

_FILE, _TEXT, _JSON = "application/octet-stream", "text/plain", "application/json"
_REFERENCE = "#/components/schemas/{name}"
_NUMBER_TYPES = ("integer", "string")
_HEX_NUMBER = "^0[xX]0*[0-9a-fA-F]{1,16}$"
_HexNumber = Annotated[str, msgspec.Meta(pattern=_HEX_NUMBER)]
# A Go build id has slashes, so in a path it is the hex of its characters.
_IN_PATH = {
    "id": Annotated[
        str, msgspec.Meta(pattern="^(([0-9a-fA-F]{2}){1,128}|htlhash-[0-9a-fA-F]{32})$")
    ]
}
_Text = Annotated[str, msgspec.Meta(min_length=1)]


class _Operation(NamedTuple):
    """`answer` and `body` are each a media type, or a list of the types that the JSON may have."""

    route: str
    summary: str
    answer: str | Sequence[type] = ()
    body: str | Sequence[type] = ()
    required: Sequence[tuple[str, object]] = ()  # in the query
    optional: Sequence[tuple[str, object]] = ()
    needs_token: bool = False
    other_answers: Sequence[str] = ()  # media types
    takes_text: bool = False  # the body may also be plain text, or be empty
    errors: str | Sequence[type] = (ErrorBody,)
    other_bodies: Sequence[str] = ()


def _fields(struct: type[msgspec.Struct], *names: str) -> list[tuple[str, object]]:
    types = {field.name: field.type for field in msgspec.structs.fields(struct)}
    return [(name, types[name]) for name in names]


_ADDRESSES = [("address", Annotated[list[_HexNumber], msgspec.Meta(min_length=1)])]
_PLACEMENT = _fields(Module, *MODULE_PARAMETERS)
_OPTIONS = _fields(Request, "demangle", "source_lines", "variables", "format")
_OPERATIONS = (
    _Operation(
        "post /symbolize",
        "Functions, lines and inline chains; streamed with Accept: application/x-ndjson",
        [Response, CompactResponse],
        [Request],
        other_answers=["application/x-ndjson", DETAILED_COMPACT],
    ),
    _Operation(
        "post /trace",
        "Crash text with its frames resolved; plain text in and out, unless the headers say JSON",
        [Trace],
        [TraceRequest],
        optional=_fields(TraceOptions, "style", "source_lines", "group", "max_lines", "resolve"),
        other_answers=[_TEXT],
        takes_text=True,
    ),
    _Operation(
        "post /profile",
        "A profile from perf, pprof, OpenTelemetry, jemalloc or gperftools,"
        " as a table, folded stacks, a flame graph or pprof",
        [ProfileResponse],
        _FILE,
        optional=[
            *_fields(ProfileQuery, "format", "event", "show_modules", "module"),
            ("weight", Weight),
            *_fields(ProfileQuery, "base_event", "base_module", "details"),
        ],
        other_bodies=["multipart/form-data"],
        other_answers=[_FILE, _TEXT, "image/svg+xml"],
    ),
    _Operation(
        f"post {PROFILES_PATH}",
        "OpenTelemetry's profiles, named and passed on; an error is a google.rpc.Status",
        PROTOBUF,
        PROTOBUF,
        errors=PROTOBUF,
    ),
    _Operation(
        "post /unwind",
        "Symbolized stacks from registers, stack bytes and mappings",
        [UnwindResponse],
        [UnwindRequest],
    ),
    _Operation(
        "post /backtrace",
        "Every thread's stack from a core or minidump; as text, unless Accept says JSON",
        [BacktraceResponse],
        _FILE,
        optional=_fields(BacktraceOptions, "module", "variables", "details"),
        other_answers=[_TEXT],
    ),
    _Operation(
        "get /buildid/{id}",
        "What is held for a build, and from where",
        [Holdings],
        errors=[ErrorBody, NotStoredBody],
    ),
    _Operation(
        "get /builds",
        "The builds of a file's name",
        [NamedBuilds],
        required=[("file", _Text)],
        optional=[("content_ids", bool)],
    ),
    _Operation(
        "post /fetch",
        "Fetches builds from repositories and upstreams, or says who offers them",
        [FetchResponse],
        [FetchRequest],
    ),
    _Operation(
        "post /builds/releases",
        "Fetch a named release of a file from a repository, or list those on offer",
        [ReleaseAnswer],
        [ReleaseRequest],
    ),
    _Operation(
        "post /builds/check",
        "Whether the addresses and symbols of a report fit each of these builds",
        [CheckResponse],
        [CheckRequest],
    ),
    _Operation(
        "post /builds/biases",
        "The load biases at which run-time addresses follow calls in some builds",
        [BiasResponse],
        [BiasRequest],
    ),
    _Operation(
        "post /builds/blocks",
        "The constants and symbols in some blocks of a build, for symserver's own commands",
        [BlocksResponse],
        [BlocksRequest],
    ),
    _Operation(
        "post /layouts",
        "Where the variables at some addresses are, and how their types lie in memory",
        [LayoutResponse],
        [LayoutRequest],
    ),
    _Operation("get /buildid/{id}/cfi", "Unwind information, for symserver's own commands", _FILE),
    _Operation("delete /buildid/{id}", "Delete a build", needs_token=True),
    _Operation("get /buildid/{id}/debuginfo", "The file with the DWARF", _FILE),
    _Operation("get /buildid/{id}/executable", "The program or library", _FILE),
    _Operation("get /buildid/{id}/section/{name}", "One section, as it is stored", _FILE),
    _Operation("get /buildid/{id}/source/{path}", "A source file that the DWARF names", _FILE),
    _Operation(
        "get /buildid/{id}/symbolize",
        "One module of POST /symbolize",
        [ModuleResult, CompactModuleResult],
        required=_ADDRESSES,
        optional=_PLACEMENT + _OPTIONS,
    ),
    _Operation(
        "get /buildid/{id}/units",
        "An ELF file with only the DWARF for these addresses",
        _FILE,
        required=_ADDRESSES,
        optional=_PLACEMENT,
    ),
    _Operation("post /buildid/{id}/units", "The same, for many addresses", _FILE, [SliceRequest]),
    _Operation(
        "get /buildid/{id}/gsym",
        "The build as a GSYM file",
        _FILE,
        optional=_fields(Request, "demangle"),
    ),
    _Operation(
        "put /upload/{name}", "Store an ELF file or package", [Uploaded], _FILE, needs_token=True
    ),
    _Operation(
        "post /uploads/missing",
        "Which of these files the store lacks",
        [Missing],
        [MissingQuery],
        needs_token=True,
    ),
    _Operation("get /status", "What the store holds, what failed, and what is missed", [Status]),
    _Operation(
        "get /search",
        "Builds by the start of their id, file name, package or image; more words narrow that down",
        [Found],
        required=[("q", Annotated[str, msgspec.Meta(min_length=1, max_length=LONGEST_QUERY)])],
    ),
    _Operation("get /healthz", "200 while it can reach its catalog and its files", _TEXT),
    _Operation("get /livez", "200 while the process runs", _TEXT),
    _Operation("get /metrics", "Metrics for Prometheus", _TEXT),
    _Operation("get /openapi.json", "This document", _JSON),
    _Operation(
        "get /metadata",
        "The build-ids found under a file name",
        [Matches],
        required=[("key", Key), ("value", str)],
    ),
    _Operation(
        "get /",
        "The web pages for a browser, and otherwise the server's name and version",
        _TEXT,
        other_answers=["text/html"],
    ),
    _Operation("get /ui", "The web pages, also where / is configured otherwise", "text/html"),
    _Operation("get /ui/{name}", "A script or style sheet of the pages", "*/*"),
)


@routes.get("/openapi.json")
async def openapi(request: web.Request) -> web.Response:
    return web.Response(body=_document(), content_type=_JSON)


@functools.cache
def _document() -> bytes:
    bodies = [body for each in _OPERATIONS for body in (each.answer, each.body, each.errors)]
    types = [kind for body in bodies if not isinstance(body, str) for kind in body]
    references, schemas = msgspec.json.schema_components(types, ref_template=_REFERENCE)
    by_type = dict(zip(types, references, strict=True))
    paths: dict[str, dict[str, object]] = {}
    for operation in _OPERATIONS:
        method, path = operation.route.split()
        paths.setdefault(path, {})[method] = _describe(operation, by_type)
    token = {"type": "http", "scheme": "bearer"}
    document = {
        "openapi": "3.1.0",
        "info": {"title": "symserver", "version": version("symserver")},
        "paths": paths,
        "components": {"schemas": schemas, "securitySchemes": {"token": token}},
    }
    return msgspec.json.encode(_made_exact(document))


def _made_exact(node: object) -> object:
    """Adds the range and pattern of a `Number`, and turns Python's regex anchors into JSON's."""
    if isinstance(node, list):
        return list(map(_made_exact, node))
    if not isinstance(node, dict):
        return node
    exact = {key: _made_exact(value) for key, value in node.items()}
    choices = exact.get("anyOf")
    if isinstance(choices, list) and all({"type": kind} in choices for kind in _NUMBER_TYPES):
        integer = {"type": "integer", "minimum": 0, "maximum": 2**64 - 1}
        others = [each for each in choices if each.get("type") not in _NUMBER_TYPES]
        exact["anyOf"] = [integer, {"type": "string", "pattern": _HEX_NUMBER}, *others]
    if isinstance(pattern := exact.get("pattern"), str):
        exact["pattern"] = pattern.replace(r"\A", "^").replace(r"\Z", "$")
    return exact


def _describe(operation: _Operation, references: dict[Any, dict[str, Any]]) -> dict[str, object]:
    def content(body: str | Sequence[type], others: Sequence[str] = ()) -> dict[str, object]:
        untyped: dict[str, object] = {media_type: {} for media_type in others}
        if isinstance(body, str):
            return {"content": {body: {}, **untyped}}
        schemas = [references[kind] for kind in body]
        schema = {"anyOf": schemas} if schemas[1:] else schemas[0]
        return {"content": {_JSON: {"schema": schema}, **untyped}}

    responses = {"default": {"description": "An error", **content(operation.errors)}}
    if operation.answer:
        responses["200"] = {
            "description": operation.summary,
            **content(operation.answer, operation.other_answers),
        }
    else:
        responses["204"] = {"description": "Done"}
    if _FILE in (operation.answer, *operation.other_answers):
        responses["404"] = {"description": "Not found; the body may be plain text"}
    in_path = re.findall(r"{(\w+)}", operation.route)
    described: dict[str, object] = {
        "summary": operation.summary,
        "parameters": [
            *(_parameter(name, _IN_PATH.get(name, _Text), "path") for name in in_path),
            *(_parameter(name, kind, "query") for name, kind in operation.required),
            *(_parameter(name, kind, "query", False) for name, kind in operation.optional),
        ],
        "responses": responses,
        # The empty requirement makes the token optional.
        "security": [{"token": []}] if operation.needs_token else [{}, {"token": []}],
    }
    if operation.body:
        bodies = content(operation.body, [*[_TEXT] * operation.takes_text, *operation.other_bodies])
        described["requestBody"] = {"required": not operation.takes_text, **bodies}
    return described


def _parameter(
    name: str, kind: object, place: Literal["path", "query"], required: bool = True
) -> dict[str, object]:
    return {"name": name, "in": place, "required": required, "schema": msgspec.json.schema(kind)}
