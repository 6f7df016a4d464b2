"""The HTTP server: one module for each family of routes, which decodes, calls and encodes."""
