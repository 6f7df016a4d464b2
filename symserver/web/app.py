"""Puts the routes together."""

from aiohttp import web

from symserver.symbolize.service import Service
from symserver.web.context import OPTIONS, SERVICE
from symserver.web.http.admission import ADMISSION, Admission
from symserver.web.http.auth import authorize_all, authorize_writes, keep_caches_asking
from symserver.web.http.cors import allow_other_origins
from symserver.web.http.errors import answer_errors
from symserver.web.http.forwarding import note_forwarding
from symserver.web.http.idle import IDLE_WATCH, IdleWatch
from symserver.web.http.moving import MOVER, Mover, close_if_leaving
from symserver.web.http.waiting import let_clients_wait
from symserver.web.metrics import route as metrics
from symserver.web.metrics.activity import ACTIVITY, Activity
from symserver.web.metrics.figures import FIGURES, StoreFigures
from symserver.web.metrics.processes import PROCESS_TOTALS, ProcessTotals
from symserver.web.routes import (
    about,
    backtrace,
    builds,
    downloads,
    exports,
    fetch,
    metadata,
    openapi,
    otlp,
    pages,
    profile,
    retention,
    sources,
    symbolize,
    trace,
    unwind,
    uploads,
)


def make_app(service: Service) -> web.Application:
    options = service.options.web
    # Each middleware costs every request a few microseconds, so only those in use are added.
    forwarding = [note_forwarding] if service.options.federation.upstreams else []
    authorize = authorize_all if options.require_read_token else authorize_writes
    app = web.Application(middlewares=[answer_errors, *forwarding, authorize])
    app[SERVICE] = service
    app[OPTIONS] = options
    app[ADMISSION] = Admission(service.options.limits)
    app[IDLE_WATCH] = IdleWatch(options.idle_timeout)
    app[ACTIVITY] = Activity(service.options.scan.package_suffixes)
    app[FIGURES] = StoreFigures()
    app[PROCESS_TOTALS] = ProcessTotals(service, app[ACTIVITY])
    app[MOVER] = Mover()
    app[pages.HOME_PAGE] = pages.read_home_page(options)
    if options.require_read_token:
        app.on_response_prepare.append(keep_caches_asking)
    if options.tls_certificate:
        app.on_response_prepare.append(close_if_leaving)
    if service.offered.are_configured:
        let_clients_wait(app)
    if endpoint := service.options.otlp.otlp_endpoint:
        relay = app[otlp.OTLP_RELAY] = otlp.OtlpRelay(service, endpoint)
        app.on_cleanup.append(relay.close)
    if options.cors:
        allow_other_origins(app)
    for family in (
        downloads,
        sources,
        symbolize,
        exports,
        trace,
        profile,
        otlp,
        unwind,
        backtrace,
        builds,
        fetch,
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
