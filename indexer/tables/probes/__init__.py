"""Facts that tell which build printed an address: where its code, calls and symbols lie.

`model` has the questions and answers, `checks` and `biases` answer them, and `jobs` does so for a
stored build and `local` for a file on this machine.
"""
