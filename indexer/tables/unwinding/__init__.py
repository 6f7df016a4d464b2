"""The table from which a build's stacks are unwound."""
