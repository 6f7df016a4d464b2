from tests.store.support import sample, tree  # noqa: F401
