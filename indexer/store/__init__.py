"""What is kept. `store.open_store` opens all of it.

blobs, seekable      the original files, and their format
catalog              what is known of them; `visits`, `source_catalog`, `search`, `file_names`,
                     `retention_catalog`, `held`, `set_aside` and `tokens` hold the other queries
database, schema     what those need of `sqlite` or of `cluster.postgres`
manifest             which of a build's files answer for it
derived              the cache of what can be rebuilt
removal, work_queue  how processes keep out of one another's way
verify, migration    checking a store, and copying it
"""
