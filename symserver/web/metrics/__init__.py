"""What the server counts, and `GET /metrics`."""
