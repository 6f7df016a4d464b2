"""What every handler needs."""

from aiohttp import web

from symserver.settings import WebOptions
from symserver.symbolize.service import Service
from symserver.wire.build_id import parse_build_id

SERVICE = web.AppKey("service", Service)
OPTIONS = web.AppKey("options", WebOptions)


def build_id_of(request: web.Request) -> str:
    return parse_build_id(request.match_info["id"])
