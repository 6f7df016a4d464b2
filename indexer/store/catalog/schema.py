"""The catalog's tables, as the list of migrations that builds them.

A catalog's version is the number of migrations applied to it. A released migration is never
edited: append another. Paths are bytes, since file names need not be UTF-8. The statements are
SQLite's, and `drivers/dialect.py` translates them for PostgreSQL, but for those that are marked as
meant for one database.
"""

from collections.abc import Iterator

from indexer.store.catalog.change_log import REPOSITORIES_KEY, TOKENS_KEY

CHANGES_KEPT = 10_000  # part of a trigger, so only a migration can change it


class SqliteOnly(str):
    """A statement that PostgreSQL skips."""


class PostgresOnly(str):
    """A statement that SQLite skips."""


_SOURCE_COLUMNS = """name TEXT NOT NULL,
    digest TEXT NOT NULL,
    size BIGINT NOT NULL,
    stored_size BIGINT NOT NULL,
    trust SMALLINT NOT NULL,
    path BLOB NOT NULL,
    member BLOB NOT NULL,
    mtime BIGINT NOT NULL"""

# For each table whose rows a server remembers: the columns that matter, if not all do, and a query
# for the keys that a change of ROW touches. A file without a build-id is logged by its digest.
_LOGGED = {
    "files": (
        "OF build_id, size, stored_size, trust, facts, has_dwarf",
        "SELECT coalesce(ROW.build_id, ROW.digest)"
        " UNION ALL SELECT alias FROM aliases WHERE file = ROW.id",
    ),
    "aliases": ("", "SELECT ROW.alias"),
    "origins": (
        "",
        "SELECT build_id FROM files WHERE id = ROW.file AND build_id IS NOT NULL"
        " UNION ALL SELECT alias FROM aliases WHERE file = ROW.file",
    ),
    "pins": ("", "SELECT ROW.build_id"),
    "tokens": ("", f"SELECT '{TOKENS_KEY}'"),
}


def _logging_triggers(logged: dict[str, tuple[str, str]]) -> Iterator[str]:
    for table, (columns, keys) in logged.items():
        old, new = keys.replace("ROW", "OLD"), keys.replace("ROW", "NEW")
        for event, query in (("insert", new), ("update", f"{old} UNION {new}"), ("delete", old)):
            name = f"log_{event}_{table}"
            when = f"AFTER {event} {columns if event == 'update' else ''} ON {table} FOR EACH ROW"
            log = f"INSERT INTO changes (key) {query};"
            yield SqliteOnly(f"CREATE TRIGGER {name} {when} BEGIN {log} END")
            yield PostgresOnly(
                f"CREATE FUNCTION {name}() RETURNS trigger LANGUAGE plpgsql"
                f" AS $$ BEGIN {log} RETURN NULL; END $$"
            )
            yield PostgresOnly(f"CREATE TRIGGER {name} {when} EXECUTE FUNCTION {name}()")


MIGRATIONS: tuple[tuple[str, ...], ...] = (
    (
        """CREATE TABLE files (
            id INTEGER PRIMARY KEY,  -- rises in the order in which files were first seen
            digest TEXT NOT NULL UNIQUE,
            build_id TEXT,
            size BIGINT NOT NULL,
            stored_size BIGINT NOT NULL,
            trust SMALLINT NOT NULL,
            added_at BIGINT NOT NULL,
            facts TEXT NOT NULL,  -- FileFacts as JSON; the next three repeat what queries need
            has_dwarf SMALLINT NOT NULL,
            layout_hash TEXT,
            code_hash TEXT,
            awaits_sources SMALLINT NOT NULL  -- no scan has looked for them yet
        )""",
        "CREATE INDEX files_awaiting_sources ON files (id) WHERE awaits_sources = 1",
        "CREATE INDEX files_by_build_id ON files (build_id)",
        """CREATE TABLE aliases (
            alias TEXT NOT NULL,
            file BIGINT NOT NULL REFERENCES files ON DELETE CASCADE,
            PRIMARY KEY (alias, file)
        )""",
        "CREATE INDEX aliases_by_file ON aliases (file)",
        """CREATE TABLE needs (
            companion TEXT NOT NULL,  -- a build-id or an alias
            file BIGINT NOT NULL REFERENCES files ON DELETE CASCADE,
            PRIMARY KEY (companion, file)
        )""",
        "CREATE INDEX needs_by_file ON needs (file)",
        """CREATE TABLE origins (
            id INTEGER PRIMARY KEY,
            file BIGINT NOT NULL REFERENCES files ON DELETE CASCADE,
            path BLOB NOT NULL,
            member BLOB NOT NULL,
            mtime BIGINT NOT NULL,
            family BLOB,  -- NULL for a loose file
            name BLOB,  -- the last part of the member, or else of the path
            package BLOB,  -- the last part of the path; NULL for a loose file
            UNIQUE (file, path, member)
        )""",
        "CREATE INDEX origins_by_path ON origins (path)",
        "CREATE INDEX origins_by_family ON origins (family) WHERE family IS NOT NULL",
        "CREATE INDEX origins_by_name ON origins (name, id DESC)",
        "CREATE INDEX origins_by_package ON origins (package, id DESC) WHERE package IS NOT NULL",
        "CREATE INDEX origins_by_member ON origins (member)",
        f"""CREATE TABLE sources (
            file BIGINT NOT NULL REFERENCES files ON DELETE CASCADE,  -- whose DWARF names it
            {_SOURCE_COLUMNS},
            PRIMARY KEY (file, name)
        )""",
        "CREATE INDEX sources_by_digest ON sources (digest)",
        "CREATE INDEX sources_by_package ON sources (path)",
        f"""CREATE TABLE offered_sources (
            added_at BIGINT NOT NULL,
            is_private SMALLINT NOT NULL DEFAULT 0,
            family BLOB,  -- NULL for headers and the like, which are linked only on request
            {_SOURCE_COLUMNS},
            PRIMARY KEY (name, path, digest)
        )""",
        "CREATE INDEX offered_sources_by_digest ON offered_sources (digest)",
        "CREATE INDEX offered_sources_by_package ON offered_sources (path)",
        "CREATE INDEX offered_sources_by_family ON offered_sources (family)",
        "CREATE TABLE uses (build_id TEXT PRIMARY KEY, used_at BIGINT NOT NULL)",
        "CREATE TABLE pins (build_id TEXT PRIMARY KEY)",
        """CREATE TABLE tokens (
            name TEXT PRIMARY KEY,
            hash TEXT NOT NULL UNIQUE,
            scopes TEXT NOT NULL,
            created_at BIGINT NOT NULL
        )""",
        """CREATE TABLE visits (
            directory BLOB NOT NULL,
            name BLOB NOT NULL,
            fingerprint TEXT NOT NULL,
            error TEXT,
            retry SMALLINT NOT NULL,
            PRIMARY KEY (directory, name)
        ) WITHOUT ROWID""",
        "CREATE INDEX failed_visits ON visits (directory) WHERE error IS NOT NULL",
        """CREATE TABLE worker_deaths (
            key TEXT PRIMARY KEY,  -- of the build's files and the limits that they ran under
            file BIGINT NOT NULL REFERENCES files ON DELETE CASCADE,
            deaths BIGINT NOT NULL,
            died_at DOUBLE PRECISION NOT NULL,
            aside_until BIGINT NOT NULL,
            cause TEXT NOT NULL
        )""",
        """CREATE TABLE leases (
            name TEXT PRIMARY KEY,
            holder TEXT NOT NULL,
            ends_at DOUBLE PRECISION NOT NULL,
            is_finished SMALLINT NOT NULL
        )""",
        "CREATE INDEX leases_by_end ON leases (ends_at)",
        "CREATE INDEX unfinished_leases ON leases (holder) WHERE is_finished = 0",
        "CREATE TABLE removals (digest TEXT PRIMARY KEY, ends_at DOUBLE PRECISION NOT NULL)",
        "CREATE INDEX removals_by_end ON removals (ends_at)",
        "CREATE TABLE properties (name TEXT PRIMARY KEY, value TEXT NOT NULL)",
    ),
    # Neither database touches the existing rows to add such columns, so this is quick at any size.
    (
        "ALTER TABLE files ADD COLUMN facts_version SMALLINT NOT NULL DEFAULT 1",
        *(
            f"ALTER TABLE {table} ADD COLUMN {column}"
            for table in ("origins", "sources", "offered_sources")
            # `members` has a NUL between names, and `package_release` is a Release as JSON.
            for column in ("kind TEXT", "members BLOB", "package_release TEXT")
        ),
    ),
    # The change log, which `change_log.py` describes.
    (
        "CREATE TABLE changes (id INTEGER PRIMARY KEY, key TEXT NOT NULL)",
        *_logging_triggers(_LOGGED),
        SqliteOnly(
            "CREATE TRIGGER prune_changes AFTER INSERT ON changes"
            f" BEGIN DELETE FROM changes WHERE id <= NEW.id - {CHANGES_KEPT}; END"
        ),
        PostgresOnly("ALTER TABLE changes ADD COLUMN txid BIGINT NOT NULL DEFAULT txid_current()"),
        PostgresOnly("CREATE INDEX changes_by_txid ON changes (txid)"),
        PostgresOnly("ALTER TABLE symserver_state ADD pruned_txid BIGINT NOT NULL DEFAULT 0"),
        # A node of the first release keeps its answers until `writes` differs from what it last
        # read, and no writer counts there any more. NaN differs even from itself, so such a node
        # now drops its answers at every poll, and is never stale.
        PostgresOnly("ALTER TABLE symserver_state ALTER writes TYPE DOUBLE PRECISION USING 'NaN'"),
    ),
    # The indexes of repositories, which `repositories/indexes.py` describes.
    (
        """CREATE TABLE repositories (
            key TEXT PRIMARY KEY,
            name TEXT NOT NULL,
            attempted_at DOUBLE PRECISION NOT NULL,
            refreshed_at DOUBLE PRECISION,
            error TEXT,
            failures BIGINT NOT NULL,
            revision TEXT,  -- this and the rest are NULL until an index has been read
            state TEXT,
            valid_until DOUBLE PRECISION,
            packages BIGINT,
            build_ids BIGINT
        )""",
        # This is a table of its own because SQLite writes a whole row again when any of it changes.
        """CREATE TABLE repository_indexes (
            key TEXT PRIMARY KEY,
            revision TEXT NOT NULL,
            content BLOB NOT NULL
        )""",
        *_logging_triggers(
            dict.fromkeys(
                ("repositories", "repository_indexes"), ("", f"SELECT '{REPOSITORIES_KEY}'")
            )
        ),
    ),
    # `visits.py` describes this.
    ("ALTER TABLE visits ADD COLUMN scan_version SMALLINT NOT NULL DEFAULT 1",),
    # The name that a package's metadata states, for searching. It is NULL where `package` starts
    # with that name, as it nearly always does, so the index starts empty and stays small.
    (
        "ALTER TABLE origins ADD COLUMN stated_package BLOB",
        "CREATE INDEX origins_by_stated_package ON origins (stated_package, id DESC)"
        " WHERE stated_package IS NOT NULL",
    ),
)
