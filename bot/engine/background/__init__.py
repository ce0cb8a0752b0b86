"""The server's background loops: the reconcile workers, the sweep, retention and the outbox.

What is due is in the database. Wake-ups, in a process or through Redis, only save a tick.
"""
