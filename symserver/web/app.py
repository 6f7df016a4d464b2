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
    openapi,
    retention,
    sources,
    symbolize,
    uploads,
)
from symserver.web.activity import ACTIVITY, Activity
from symserver.web.auth import authorize
from symserver.web.context import OPTIONS, SERVICE
from symserver.web.cors import allow_other_origins
from symserver.web.errors import answer_errors
from symserver.web.forwarding import note_forwarding


def make_app(service: Service, options: WebOptions) -> web.Application:
    app = web.Application(middlewares=[answer_errors, note_forwarding, authorize])
    app[SERVICE] = service
    app[OPTIONS] = options
    app[symbolize.PENDING] = set()
    app[ACTIVITY] = Activity(service.options.scan.package_suffixes)
    app[metrics.FIGURES] = metrics.StoreFigures()
    app[about.HOME_PAGE] = about.read_home_page(options)
    if options.cors:
        allow_other_origins(app)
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
        openapi,
    ):
        app.add_routes(family.routes)
    return app
