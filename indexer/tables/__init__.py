"""What is derived from a build so that it can answer for addresses.

An address goes through the `unit_map` to its unit, and through that unit's `frames` table to its
inline chain; the `symbols` table covers what DWARF does not. `jobs` is how the server asks a
worker for any of the three. `frame_builder` makes the frames of one unit or of all alike.
"""
