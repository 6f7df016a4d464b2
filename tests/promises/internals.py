"""All that these tests take from inside the product. When a name moves, change it here."""

import pkgutil

# The types of what `--json` prints. `symbolize` and `trace` print what their routes answer.
_JSON_OUTPUTS = {
    "backtrace": "symserver.wire.unwind:Backtrace",
    "doctor": "symserver.traces.doctor.report:Report",
    "gc": "indexer.scan.retention:Report",
    "index": "indexer.scan.summary:Summary",
    "migrate": "indexer.store.migration:Migration",
    "status": "symserver.cli.status:_Status",
    "token list .tokens[]": "indexer.store.tokens:Token",
    "upload": "symserver.client.upload.batch:Summary",
    "verify": "indexer.store.verify:Verification",
}


def migrations():
    return pkgutil.resolve_name("indexer.store.schema:MIGRATIONS")


def json_outputs():
    return {command: pkgutil.resolve_name(name) for command, name in _JSON_OUTPUTS.items()}
