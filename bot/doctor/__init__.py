"""The checks of `flopgate doctor`: the App on GitHub, the server, and a GPU machine.

Each check tries the real thing, as GitHub or a runner would, and yields findings that name their
fix. One fault does not stop the other checks. A GPU machine's checks load no server library.
"""
