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
    pages,
    profile,
    questions,
    retention,
    sources,
    symbolize,
    trace,
    unwind,
    uploads,
)
from symserver.web.activity import ACTIVITY, Activity
from symserver.web.admission import ADMISSION, Admission
from symserver.web.auth import authorize, keep_out_of_shared_caches
from symserver.web.context import OPTIONS, SERVICE
from symserver.web.cors import allow_other_origins
from symserver.web.errors import answer_errors
from symserver.web.figures import FIGURES, StoreFigures
from symserver.web.forwarding import note_forwarding
from symserver.web.idle import IDLE_WATCH, IdleWatch


def make_app(service: Service, options: WebOptions) -> web.Application:
    # Each middleware costs every request a few microseconds.
    forwarding = [note_forwarding] if service.options.federation.upstreams else []
    app = web.Application(middlewares=[answer_errors, *forwarding, authorize])
    app[SERVICE] = service
    app[OPTIONS] = options
    app[ADMISSION] = Admission(service.options.limits)
    app[IDLE_WATCH] = IdleWatch(options.idle_timeout)
    app[ACTIVITY] = Activity(service.options.scan.package_suffixes)
    app[FIGURES] = StoreFigures()
    app[pages.HOME_PAGE] = pages.read_home_page(options)
    if options.require_read_token:
        app.on_response_prepare.append(keep_out_of_shared_caches)
    if options.cors:
        allow_other_origins(app)
    for family in (
        downloads,
        sources,
        symbolize,
        exports,
        trace,
        profile,
        unwind,
        questions,
        metadata,
        metrics,
        uploads,
        retention,
        about,
        pages,
        openapi,
    ):
        app.add_routes(family.routes)
    return app
