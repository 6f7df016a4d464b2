"""Sends files to a server. Start at `batch`.

batch      the whole job: find, ask, send, and sum up
survey     what in a local file the server would keep
bundle     a tar of an ELF file with its sources
transport  the requests, and their retries
"""
