"""The process that a trace, profile or core came from.

A reader describes it with the modules and mappings of `model`. `identification` decides which build
each module is, `batcher` looks addresses up in those builds, and `coverage` counts the outcome.
`signature` tells whether two stacks are the same crash.
"""
