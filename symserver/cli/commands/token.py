"""Makes, lists and revokes the access tokens of a store. A running server notices at once."""

import argparse
import asyncio
import os
import re
import time

from indexer.base.errors import Error
from indexer.store.catalog.tokens import Scope, Token, Tokens
from indexer.store.store import CATALOG_NAME
from symserver.cli.console import UsageError, say, say_json, warn
from symserver.settings import Settings
from symserver.stores import store_of


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("action", choices=("create", "list", "revoke"), help="what to do")
    parser.add_argument("name", nargs="?", metavar="NAME", help="who or what uses the token")
    parser.add_argument(
        "--scope",
        action="append",
        choices=[scope.value for scope in Scope],
        help="with create: what the token allows; may be repeated; admin includes the others",
    )
    parser.add_argument("--json", action="store_true", help="with list: print JSON")


def run(arguments: argparse.Namespace, settings: Settings) -> int:
    _check_usage(arguments)
    asyncio.run(_act(arguments, settings))
    return 0


def _check_usage(arguments: argparse.Namespace) -> None:
    action, name = arguments.action, arguments.name
    if action == "list":
        if name is not None:
            raise UsageError("token list takes no NAME")
    elif not re.fullmatch(r"\w[\w.@-]{0,63}", name or "", re.ASCII):
        raise UsageError(f"token {action} needs a NAME of up to 64 letters, digits and _.@-")
    elif arguments.json:
        raise UsageError("--json goes with token list")
    if action == "create" and not arguments.scope:
        raise UsageError("token create needs --scope read, upload or admin")
    if action != "create" and arguments.scope:
        raise UsageError("--scope goes with token create")


async def _act(arguments: argparse.Namespace, settings: Settings) -> None:
    name = arguments.name
    is_new = not os.path.exists(os.path.join(settings.data_directory, CATALOG_NAME))
    async with store_of(settings, create=arguments.action == "create") as store:
        if is_new and not settings.backends.catalog:
            warn(f"made a new store at {store.directory}; the token works only for its server")
        tokens = Tokens(store.catalog.database)
        if arguments.action == "create":
            secret = await tokens.create(name, [Scope(word) for word in arguments.scope])
            if secret is None:
                raise Error(f"there is already a token named {name}: revoke it, or rename this one")
            say(secret)
        elif arguments.action == "revoke":
            if not await tokens.revoke(name):
                raise Error(f"there is no token named {name}: `symserver token list` names them")
        elif arguments.json:
            say_json({"tokens": await tokens.all()})
        else:
            _print_table(await tokens.all())


def _print_table(tokens: list[Token]) -> None:
    width = max((len(token.name) for token in tokens), default=0)
    for token in tokens:
        created = time.strftime("%Y-%m-%d", time.gmtime(token.created_at))
        say(f"{token.name:<{width}}  {created}  {','.join(token.scopes)}")
