"""Bisections. Each is a subject of its own, so it outlives a push and a restart.

Its runs never reach `publishing`: they have no check, and so no flakes and no notifications.
"""
