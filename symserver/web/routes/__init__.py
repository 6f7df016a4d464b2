"""One module for each family of routes. Each decodes the request, calls and encodes."""
