"""SQLite and PostgreSQL behind the `Database` protocol."""
