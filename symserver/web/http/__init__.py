"""HTTP itself: connections, bodies, tokens, admission and the fast path."""
