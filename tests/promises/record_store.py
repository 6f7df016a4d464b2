"""Has the product in this checkout fill a store, and turns its catalog into text."""

import contextlib
import os
import re
import shutil
import sqlite3
import time
from pathlib import Path

from tests.promises import builds
from tests.promises.builds import BUILDS
from tests.promises.release_store import PINNED, PINNED_AHEAD, TOKEN_SCOPES, fingerprint
from tests.support.product import index, serving
from tests.support.tools import run, write_files


def fill(store):
    summary = store.json("index", store.tree, status=1)
    assert [Path(failure["path"]).name for failure in summary["failed"]] == ["broken"]
    for name, scopes in TOKEN_SCOPES.items():
        flags = [f"--scope={scope}" for scope in scopes]
        store.tokens[name] = store.run("token", "create", name, *flags).strip()
    store.run("pin", PINNED.id, PINNED_AHEAD)
    other = write_files(store.data.with_name("other"), {"a.debug": BUILDS["upstream"].debuginfo})
    index(other / "data", other / "a.debug")
    uploads = {
        "checkout.debug": BUILDS["uploaded"].debuginfo,
        f"{builds.KERNEL_ID}.kallsyms": builds.KALLSYMS,
    }
    with serving(other / "data") as upstream, store.serving("--upstream", upstream.url) as server:
        for name, content in uploads.items():
            answer = server.request("PUT", f"/upload/{name}", content, store.bearer("ci"))
            assert answer.status == 200, answer.body
        for name in ("upstream", "loose"):
            assert server.get(f"/buildid/{BUILDS[name].id}/debuginfo").status == 200


def dump(store):
    """The catalog, with placeholders for what `make_release_store` fills in."""
    text = _dump_postgres(store.catalog) if store.catalog else _dump_sqlite(store.data)
    for digest, content in builds.contents().items():
        before = rf"('{digest}', (?:[^,]+, )?{len(content)}, )"
        text = re.sub(before + r"\d+(?=, [123],)", rf"\1@stored:{digest}@", text)
    for path in filter(Path.is_file, store.tree.rglob("*")):
        text = text.replace(fingerprint(path), f"@fingerprint:{path.relative_to(store.tree)}@")
    text = _set_back(text)
    lines = [f"-- The secret of the token {name} is {key}.\n" for name, key in store.tokens.items()]
    return "".join(lines) + text.replace(str(store.tree), "@tree@")


def _set_back(text):
    """Moves the times of the recording far into the past, where every machine's clock has them."""
    now = int(time.time())

    def moved(found):
        is_recent = abs(int(found[0]) - now) < 86400
        return str(int(found[0]) - now + builds.MTIME + 86400) if is_recent else found[0]

    return re.sub(r"\b\d{10}\b", moved, text)


def _literal(value):
    if isinstance(value, bytes):
        return f"CAST({_literal(value.decode())} AS BLOB)"
    if isinstance(value, str):
        return "'" + value.replace("'", "''") + "'"
    return "NULL" if value is None else repr(value)


def _dump_sqlite(data):
    """Unlike sqlite3's own dump, this has the pragmas, and has paths as text."""
    with contextlib.closing(sqlite3.connect(data / "catalog.sqlite")) as connection:
        ask = connection.execute
        pragmas = ("journal_mode", "application_id", "user_version")
        lines = [f"PRAGMA {name} = {ask(f'PRAGMA {name}').fetchone()[0]}" for name in pragmas]
        lines.append("BEGIN")
        for kind, name, sql in ask("SELECT type, name, sql FROM sqlite_master WHERE sql NOT NULL"):
            lines.append(sql)
            for row in ask(f"SELECT * FROM {name}") if kind == "table" else ():
                lines.append(f"INSERT INTO {name} VALUES ({', '.join(map(_literal, row))})")
    return "".join(f"{line};\n" for line in [*lines, "COMMIT"])


def _dump_postgres(url):
    places = [*map(str, sorted(Path("/usr/lib/postgresql").glob("*/bin"))), os.environ["PATH"]]
    command = [shutil.which("pg_dump", path=os.pathsep.join(places)), "--inserts", "--no-owner"]
    text = run(*command, url, env={"PGOPTIONS": "-c bytea_output=escape"})
    # The settings and psql's own commands are those of one version of PostgreSQL.
    return re.sub(r"(?m)^(--.*|\\.*|SET .*|)\n", "", text)
