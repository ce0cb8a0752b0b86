"""The rules of a bisection. docs/bisect.md describes them for users.

`targets` says what can be bisected, `search` which commit is next, `trials` which jobs run on it,
and `findings` what their results say of it. A trial is an ordinary run that writes no check.
"""
