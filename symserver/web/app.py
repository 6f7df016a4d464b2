"""Puts the routes together."""

from aiohttp import web

from symserver.symbolize.service import Service
from symserver.web import about, downloads, exports, symbolize
from symserver.web.context import SERVICE
from symserver.web.errors import answer_errors


def make_app(service: Service) -> web.Application:
    app = web.Application(middlewares=[answer_errors])
    app[SERVICE] = service
    app[symbolize.PENDING] = set()
    for family in (downloads, symbolize, exports, about):
        app.add_routes(family.routes)
    return app
