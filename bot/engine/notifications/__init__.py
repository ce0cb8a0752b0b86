"""Notifications: what runs give rise to, and the delivery of all messages through Apprise.

A message goes into the outbox in the transaction of its cause, and is sent from there, so a
receiver holds up nothing and a crash loses nothing. One that is cut off in flight is sent again.
Those about the fleet and the store come from `bot.fleet`.
"""
