"""Takes files from an input into the store.

scanner    one pass over inputs: find what changed, read it, find sources, prepare tables
changes    which of an input's files have to be read
pipeline   reads files in a worker and records them, for scans, uploads and upstream fetches
collector  the worker's side: unpacks each file, and writes the blobs
awaited    commits the files that someone waits for ahead of the rest of their package
pieces     commits a package with very many members in several transactions
outlines   starts on a large build's tables while the rest of its package is being read
stager     picks out the members that are worth keeping, and stages their blobs
spool      keeps a long list of members in a file
layers     remembers what an image's layer held, so that it is read only once
images     names the files of an image's layers as that image has them
examine    works out the facts of one file
refresh    examines stored files again after an upgrade
named      explains why nothing can be taken from a file that the user named
summary    what a scan reports
"""
