"""PostgreSQL and S3 behind the store's protocols. Only this package needs the extra `cluster`."""
