"""The pipeline file: its schema, its expressions and its filters. Pure."""
