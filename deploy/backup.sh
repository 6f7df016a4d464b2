#!/bin/sh
# Copies a store that is in use. Run it as the store's user. It needs rsync and sqlite3.
# The copy is itself a store, and a later run into the same directory copies only what is new.
set -eu

[ $# -eq 2 ] || { echo "usage: $0 STORE BACKUP" >&2; exit 2; }
[ -f "$1/catalog.sqlite" ] || { echo "$0: there is no store at $1" >&2; exit 1; }
store=$(realpath -- "$1")
mkdir -p -- "$2"
cd -- "$2"
[ "$store" != "$(pwd -P)" ] || { echo "$0: the backup cannot be the store itself" >&2; exit 2; }

copy_blobs() {
    # Status 24 says that a file vanished, which gc may cause.
    # A blob that differs has been healed or damaged since. In case of the latter, keep the old one.
    rsync -a --backup --backup-dir="$PWD/replaced" "$store/blobs/" blobs || [ $? -eq 24 ]
}

# Before the catalog, for builds that gc deletes meanwhile. After it, for those that are added.
copy_blobs
rm -f catalog.new catalog.new-journal
# `.backup` would start over at each write to the catalog, and on a busy store never end.
sqlite3 -cmd ".timeout 60000" "$store/catalog.sqlite" "VACUUM INTO 'catalog.new'"
copy_blobs
# Neither tool syncs, and the last good catalog is about to go.
sync -f catalog.new
rm -f catalog.sqlite-wal catalog.sqlite-shm
mv catalog.new catalog.sqlite
sync .
