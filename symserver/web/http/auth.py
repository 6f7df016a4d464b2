"""Decides which token a request needs. A route that writes needs `admin` unless it is listed."""

from collections.abc import MutableMapping

from aiohttp import web
from aiohttp.typedefs import Handler

from indexer.store.catalog.tokens import Scope, Token
from symserver.web.context import SERVICE
from symserver.web.http.errors import error_response
from symserver.web.http.skippable import HeaderRule, skippable
from symserver.web.routes.pages import gets_the_pages
from symserver.wire.otlp import PROFILES_PATH

_OPEN: tuple[Scope, ...] = ()
_READ = (Scope.READ,)
# For each method and route, the scopes that allow it. A token needs only one of them.
_LISTED = {
    ("GET", "/healthz"): _OPEN,
    ("GET", "/livez"): _OPEN,
    # The pages hold no data. They prompt for a token once a call to the API is refused.
    ("GET", "/ui"): _OPEN,
    ("GET", "/ui/{name}"): _OPEN,
    ("GET", "/buildid/{id}"): (Scope.READ, Scope.UPLOAD),
    ("POST", "/symbolize"): _READ,
    ("POST", "/buildid/{id}/units"): _READ,
    ("POST", "/builds/releases"): _READ,
    ("POST", "/builds/check"): _READ,
    ("POST", "/builds/biases"): _READ,
    ("POST", "/builds/blocks"): _READ,
    ("POST", "/layouts"): _READ,
    ("POST", "/fetch"): _READ,
    ("POST", "/trace"): _READ,
    ("POST", "/profile"): _READ,
    ("POST", "/unwind"): _READ,
    ("POST", "/backtrace"): _READ,
    ("POST", PROFILES_PATH): (Scope.UPLOAD,),
    ("POST", "/uploads/missing"): (Scope.UPLOAD,),
    ("PUT", "/upload/{name}"): (Scope.UPLOAD,),
}


@web.middleware
async def authorize_all(request: web.Request, handler: Handler) -> web.StreamResponse:
    if (error := await _token_error(request, _sufficient_scopes(request))) is not None:
        return error
    return await handler(request)


@skippable  # it lets every GET pass
@web.middleware
async def authorize_writes(request: web.Request, handler: Handler) -> web.StreamResponse:
    if request.method == "GET" or Scope.READ in _sufficient_scopes(request):
        return await handler(request)
    if request.path == PROFILES_PATH:  # it stores nothing, so it is open where reading is
        return await handler(request)
    return await authorize_all(request, handler)


def _sufficient_scopes(request: web.Request) -> tuple[Scope, ...]:
    method = "GET" if request.method == "HEAD" else request.method
    if method == "OPTIONS":  # browsers send no credentials with it
        return _OPEN
    resource = request.match_info.route.resource
    if resource is None:  # no handler will run: the answer is 404 or 405
        return _READ
    if (method, resource.canonical) == ("GET", "/") and gets_the_pages(request):
        return _OPEN
    return scopes_for(method, resource.canonical)


def scopes_for(method: str, route: str) -> tuple[Scope, ...]:
    return _LISTED.get((method, route), _READ if method == "GET" else (Scope.ADMIN,))


def secret_in(authorization: str) -> str | None:
    scheme, _, secret = authorization.partition(" ")
    return secret.strip() if scheme.lower() == "bearer" else None


def admits(token: Token | None, scopes: tuple[Scope, ...]) -> bool:
    return token is not None and any(map(token.allows, scopes))


async def _token_error(request: web.Request, scopes: tuple[Scope, ...]) -> web.Response | None:
    if scopes == _OPEN:
        return None
    needed = f"this needs a token with the scope {scopes[0]}"
    if (secret := secret_in(request.headers.get("Authorization", ""))) is None:
        return error_response(401, "unauthorized", f"{needed}, as `Authorization: Bearer TOKEN`")
    token = await request.app[SERVICE].tokens.find(secret)
    if admits(token, scopes):
        return None
    if token is None:
        return error_response(401, "unauthorized", "the token is unknown, or was revoked")
    return error_response(403, "forbidden", f"{needed}, which {token.name} lacks")


@HeaderRule  # and not a middleware, since a download sends its headers before it returns
def keep_caches_asking(headers: MutableMapping[str, str]) -> None:
    """Lets no shared cache keep an answer, and makes a browser ask before it reuses its own copy,
    since the token may have been revoked."""
    needed = ["private", "no-cache"]
    said = (word.strip() for word in headers.get("Cache-Control", "").split(","))
    kept = [word for word in said if word not in ("", "public", *needed)]
    headers["Cache-Control"] = ", ".join(needed + kept)
