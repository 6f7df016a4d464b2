"""Access tokens. The catalog holds only their hashes, so a backup of it lets nobody in."""

import hashlib
import secrets
import time
from collections.abc import Collection
from enum import StrEnum

import msgspec

from indexer.base.errors import UnavailableError
from indexer.store.catalog.change_log import TOKENS_KEY
from indexer.store.catalog.database import Database
from indexer.store.catalog.locks import Subject, exclusive

# The prefix lets secret scanners, and people, recognise a token that has leaked.
_PREFIX = "sym_"


class Scope(StrEnum):
    READ = "read"
    UPLOAD = "upload"
    ADMIN = "admin"


class Token(msgspec.Struct, frozen=True):
    name: str
    scopes: tuple[str, ...]
    created_at: int

    def allows(self, scope: Scope) -> bool:
        return scope in self.scopes or Scope.ADMIN in self.scopes


class Tokens:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._generation: int | None = None
        self._by_hash: dict[str, Token] = {}

    async def create(self, name: str, scopes: Collection[Scope]) -> str | None:
        """The new secret, or None if the name is taken."""
        secret = _PREFIX + secrets.token_hex(32)
        listed = " ".join(scope for scope in Scope if scope in scopes)
        async with self._database.transaction(exclusive(Subject.TOKEN, [name])) as transaction:
            if await transaction.fetch("SELECT 1 FROM tokens WHERE name = ?", name):
                return None
            await transaction.fetch(
                "INSERT INTO tokens (name, hash, scopes, created_at) VALUES (?, ?, ?, ?)",
                *(name, _hash(secret), listed, int(time.time())),
            )
        return secret

    async def revoke(self, name: str) -> bool:
        """False if there is no such token."""
        async with self._database.transaction(exclusive(Subject.TOKEN, [name])) as transaction:
            found = await transaction.fetch("SELECT 1 FROM tokens WHERE name = ?", name)
            await transaction.fetch("DELETE FROM tokens WHERE name = ?", name)
        return bool(found)

    async def all(self) -> list[Token]:
        await self._refresh()
        return list(self._by_hash.values())

    async def find(self, secret: str) -> Token | None:
        """While the database is unreachable, known tokens still work and any other raises an
        error."""
        hashed = _hash(secret)
        if self._database.is_current() or hashed not in self._by_hash:
            try:
                await self._refresh()
            except UnavailableError:
                if hashed not in self._by_hash:
                    raise
        return self._by_hash.get(hashed)

    def recall(self, secret: str) -> Token | None:
        """Answers as `find` does, but raises KeyError if that needs a query."""
        if self._may_be_stale_at(self._database.generation()):
            raise KeyError(TOKENS_KEY)
        return self._by_hash.get(_hash(secret))

    def _may_be_stale_at(self, generation: int) -> bool:
        if self._generation is None or not self._database.is_current():
            return True
        return generation != self._generation and self._database.has_changed(
            [TOKENS_KEY], self._generation
        )

    async def _refresh(self) -> None:
        # Noted before the query, so that a revocation during it is seen by the next call.
        generation = self._database.generation()
        if self._may_be_stale_at(generation):
            rows = await self._database.fetch(
                "SELECT hash, name, scopes, created_at FROM tokens ORDER BY name"
            )
            self._by_hash = {
                hashed: Token(name, tuple(scopes.split()), created_at)
                for hashed, name, scopes, created_at in rows
            }
        self._generation = generation


async def differing_tokens(one: Database, other: Database) -> list[str]:
    """The names of the tokens that are not the same in both catalogs."""
    query = "SELECT name, hash FROM tokens"
    differing = set(await one.fetch(query)) ^ set(await other.fetch(query))
    return sorted({name for name, _ in differing})


def _hash(secret: str) -> str:
    # 256 random bits cannot be guessed, so a salt or a slow hash would add nothing.
    return hashlib.sha256(secret.encode(errors="replace")).hexdigest()
