"""Everything that symserver keeps. Start at `store.open_store`, which opens all of it.

blobs/        the original files, compressed and named by their SHA-256
catalog/      the database that says what each file is and where it came from; all SQL is here
cache/        files derived from the blobs, which can be built again
maintenance/  checks a store, and copies it to other backends
manifest      chooses which of a build's files answer for it
storage       the part of a store that worker processes use
backends      the settings that put the catalog in PostgreSQL and the blobs in a bucket
scratch       temporary directories that are cleaned up after a crash
sharing       lets several users write to one store
spilled_set   a set of strings that is too large for memory
"""
