"""The types of the public API, as they travel in JSON, and the Symbolizer interface."""
