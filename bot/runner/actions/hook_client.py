"""A script that the job-started hook runs. It asks the agent, and exits 0 only to admit the job.

It starts for every job, and so imports little.
"""

import json
import os
import socket
import sys

ASKED = ("GITHUB_REPOSITORY_ID", "GITHUB_RUN_ID", "GITHUB_RUN_ATTEMPT", "GITHUB_EVENT_PATH")
SOCKET = "hook.sock"


def main(folder: str) -> int:
    try:
        os.chdir(folder)  # A socket's path has at most 107 bytes.
        with socket.socket(socket.AF_UNIX) as agent:
            agent.connect(SOCKET)
            agent.sendall(
                json.dumps({name: os.environ.get(name) for name in ASKED}).encode() + b"\n"
            )
            reply = json.loads(agent.makefile().read())
    except (OSError, ValueError):
        print(
            "::error::Flopgate's runner is gone, so this job is refused. It runs again by itself."
        )
        return 1
    print(reply["message"])
    if not reply["admitted"]:
        return 1
    with open(os.environ["GITHUB_ENV"], "a") as variables:  # noqa: PTH123
        variables.writelines(f"{name}={value}\n" for name, value in reply["env"].items())
    return 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1]))
