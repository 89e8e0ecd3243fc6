"""The config file: its schema, loading it, writing it back, and warnings about it."""
