"""Answers /symbolize from a store.

`query` checks a module's request, `translate` turns its kind of address into the file's own, and
`batch` looks each up in the tables that `builds` has workers decode. `full` and `compact` write the
JSON, and `engine` drives them all. `service` opens everything that an engine needs.
"""
