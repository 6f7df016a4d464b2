"""The shape of Go's own build ids."""

import re

# Hashes joined by slashes. Bazel writes "redacted" into every program instead, which is no id.
GO_ID = re.compile(r"[\w-]{8,40}(?:/[\w-]{8,40}){1,3}", re.ASCII)
