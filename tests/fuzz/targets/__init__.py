"""One module for each parser. It has two functions:

`seeds(directory)` yields small sound inputs, made there by real tools.
`run(data)` parses one input, as deeply as the product would. It may raise only REFUSALS.
"""

import importlib
import pkgutil

from indexer.base.errors import DamagedError, LimitError, MalformedError

NAMES = [found.name for found in pkgutil.iter_modules(__path__) if not found.name.startswith("_")]
REFUSALS = (MalformedError, LimitError, DamagedError)


def load(name):
    return importlib.import_module(f"{__name__}.{name}")
