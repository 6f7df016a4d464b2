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
    rsync -a "$store/blobs" . || [ $? -eq 24 ]
}

# Before the catalog, for builds that gc deletes meanwhile. After it, for those that are added.
copy_blobs
rm -f catalog.new
sqlite3 -cmd ".timeout 60000" "$store/catalog.sqlite" ".backup catalog.new"
copy_blobs
rm -f catalog.sqlite-wal catalog.sqlite-shm
mv catalog.new catalog.sqlite
