"""Minutes of mixed traffic against one server, with every answer checked."""
