"""The service that GitHub's real runner program talks to: the broker and the run service.

GitHub documents neither. They answer what the program asks for, and verify no signature: the
random part of a URL stands for the runner or the job.
"""
