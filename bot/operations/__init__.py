"""What operators can see and do: runs, the fleet, secrets, tokens and the audit log.

An operation is a plain async function, marked with its route and the role that it needs. The API,
its description and the remote command line are all made from that mark and the function's
signature, so none of them can drift. It takes the `Server` and the `Operator` who asks, raises an
`OperationError`, and adds to the audit log in the transaction that makes the change, so that both
are stored or neither. A change is only written to the database; a server notices within a tick.
"""
