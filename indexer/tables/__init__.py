"""The tables that are derived from a build so that it can answer for addresses.

The `unit_map` leads from an address to its unit, and that unit's `frames` table gives the inline
chain. The `symbols` table names the addresses that no unit covers. The `resolvers` supply the
content of all three, and `jobs` is how the server asks a worker process for them.
"""
