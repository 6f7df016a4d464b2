"""The shape of Go's own build ids."""

import re

# An id is two to four hashes joined by slashes. That rules out the word "redacted", which Bazel
# writes into every program in place of an id.
GO_ID = re.compile(r"[\w-]{8,40}(?:/[\w-]{8,40}){1,3}", re.ASCII)
