"""Facts that tell which build printed an address: where its code, calls and symbols lie.

`model` has the questions and answers. `checks` answers a probe from `code`, `symbols` and
`call_sites`, which `stages` brings in by their cost, and `biases` finds where a build was loaded.
`jobs` does all that for a stored build, and `local` for a file on this machine.
"""
