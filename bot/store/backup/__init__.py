"""Back-ups: an SQLite file, the logs and the archives in a folder, whatever the server uses.

One form needs no `pg_dump`, and restores into any database and storage. In return it is slower
than a database's own tools, and each back-up is a full one.
"""
