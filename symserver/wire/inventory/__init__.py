"""The types that say what a server holds, what it can fetch, and what it has been sent."""
