from tests.store.support import indexer, sample, tree, workers  # noqa: F401
