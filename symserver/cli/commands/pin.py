"""Keeps builds, with their companions and sources, from `gc` and from DELETE. A build may be
pinned before it is stored. Without a BUILD-ID it lists the pins."""

import argparse
import asyncio

from indexer.base.errors import Error
from indexer.store.catalog import retention as queries
from indexer.store.catalog.database import Database
from symserver.cli.console import UsageError, say, warn
from symserver.settings import Settings
from symserver.stores import store_of
from symserver.wire.build_id import catalog_key, parse_build_id
from symserver.wire.errors import RequestError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("build_ids", nargs="*", metavar="BUILD-ID", help="a build to pin or unpin")
    parser.add_argument("--remove", action="store_true", help="unpin the builds instead")


def run(arguments: argparse.Namespace, settings: Settings) -> int:
    try:
        keys = [catalog_key(parse_build_id(word.strip())) for word in arguments.build_ids]
    except RequestError as error:
        raise UsageError(str(error)) from None
    if arguments.remove and not keys:
        raise UsageError("--remove needs a BUILD-ID")
    asyncio.run(_run(settings, keys, arguments.remove))
    return 0


async def _run(settings: Settings, keys: list[str], remove: bool) -> None:
    async with store_of(settings) as store:
        database = store.catalog.database
        if remove:
            await _unpin(database, keys)
        elif keys:
            await _pin(database, keys)
        else:
            for key in await queries.pins(database):
                say(key)


async def _pin(database: Database, keys: list[str]) -> None:
    await queries.set_pinned(database, keys, True)
    for key in keys:  # checked after pinning, in case `gc` has deleted the build just now
        if not await queries.names_under(database, [key]):
            short = " An id must be given whole." if len(key) < 32 else ""
            warn(f"build {key} is not stored; the pin holds once it is.{short}")


async def _unpin(database: Database, keys: list[str]) -> None:
    if unknown := set(keys) - set(await queries.pins(database)):
        raise Error(f"build {min(unknown)} is not pinned, so nothing was changed")
    await queries.set_pinned(database, keys, False)
