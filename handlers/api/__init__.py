"""`/api/v1`: the operations over HTTP, for holders of a token. docs/api.md describes it.

It has no handler of its own for any operation: routes and description are made from their marks.
No cookie counts here, so a browser cannot be made to call it.
"""
