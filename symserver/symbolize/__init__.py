"""Answers /symbolize from a store.

`query` checks a module's request, `translate` turns its kind of address into the file's own, and
`batch` looks each address up in the tables that `builds` has workers decode. `lookup` takes one
module through those steps, and `engine` a whole request. `compact` makes the typed columns that our
own callers get, and it and `full` write the JSON. `service` opens everything that an engine needs.
"""
