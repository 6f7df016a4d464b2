"""All that these tests take from inside the product. When a name moves, change it here."""

import pkgutil

# The types of what `--json` prints. `symbolize` and `trace` print what their routes answer.
_JSON_OUTPUTS = {
    "backtrace": "symserver.wire.crashes.unwind:Backtrace",
    "doctor": "symserver.doctor.report:DoctorReport",
    "gc": "indexer.retention.deletion:CollectionReport",
    "index": "indexer.ingest.summary:ScanSummary",
    "migrate": "indexer.store.maintenance.migrate:Migration",
    "status": "symserver.wire.inventory.status:LocalStatus",
    "token list .tokens[]": "indexer.store.catalog.tokens:Token",
    "upload": "symserver.client.upload.batch:UploadSummary",
    "verify": "indexer.store.maintenance.verify:Verification",
}


def migrations():
    return pkgutil.resolve_name("indexer.store.catalog.schema:MIGRATIONS")


def json_outputs():
    return {command: pkgutil.resolve_name(name) for command, name in _JSON_OUTPUTS.items()}
