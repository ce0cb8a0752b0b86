"""What the server keeps: tables, queries, migrations and blobs."""
