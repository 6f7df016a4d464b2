"""Puts the routes together."""

from aiohttp import web

from symserver.options import WebOptions
from symserver.symbolize.service import Service
from symserver.web import (
    about,
    downloads,
    exports,
    metadata,
    metrics,
    retention,
    sources,
    symbolize,
    uploads,
)
from symserver.web.auth import authorize
from symserver.web.context import OPTIONS, SERVICE
from symserver.web.errors import answer_errors
from symserver.web.forwarding import note_forwarding


def make_app(service: Service, options: WebOptions) -> web.Application:
    app = web.Application(middlewares=[answer_errors, note_forwarding, authorize])
    app[SERVICE] = service
    app[OPTIONS] = options
    app[symbolize.PENDING] = set()
    for family in (
        downloads,
        sources,
        symbolize,
        exports,
        metadata,
        metrics,
        uploads,
        retention,
        about,
    ):
        app.add_routes(family.routes)
    return app
