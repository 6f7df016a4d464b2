"""Nodes of different releases share derived tables, so one format version must mean one content."""

import sys

import pytest

from tests.promises import tables

RECORD = "run `python -m tests.promises.record tables`"


@pytest.mark.skipif(sys.byteorder != "little", reason="tables are in the machine's byte order")
def test_no_table_changes_without_a_new_format_version(tmp_path):
    found, recorded = tables.digests(tables.derive(tmp_path)), tables.recorded()
    [version] = {version for version, _ in found}
    changed = sorted(key[1] for key in found.keys() & recorded if found[key] != recorded[key])
    assert not changed, (
        f"The content of these tables has changed: {', '.join(changed)}. Caches and other nodes"
        f" hold the old ones under the same names. Undo the change, or raise FORMAT_VERSION from"
        f" {version} and {RECORD}."
    )
    new = sorted(kind for _, kind in found.keys() - recorded)
    assert not new, f"Version {version} has no digest of {', '.join(new)}: {RECORD}."
    gone = sorted(kind for v, kind in recorded.keys() - found if v == version)
    assert not gone, (
        f"No table of these kinds was made: {', '.join(gone)}. Have `tables.derive` ask for them,"
        f" or delete their lines from {tables.RECORD.name} if the product no longer keeps them."
    )
