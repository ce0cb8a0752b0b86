"""The job-started hook: its script, and the agent's end of the socket that it asks on."""

import asyncio
import json
import os
import shlex
import sys
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from contextlib import asynccontextmanager, closing
from pathlib import Path

from pydantic import AliasChoices, AliasPath, BaseModel, Field

from bot.asyncutil import cancel, in_thread
from bot.protocol import Admission, JobOrigin
from bot.runner.actions import hook_client

VARIABLE = "ACTIONS_RUNNER_HOOK_JOB_STARTED"

# When a hook ends, even with a failure, the job's `pre`, `always()` and `post` steps run. So this
# one ends only to admit. To refuse, it stops the worker that is waiting for it.
_SCRIPT = """\
trap '' TERM HUP
if {ask}; then
  trap - TERM HUP
  {admit}
fi
kill -TERM "$PPID" || true
exec sleep 86400
"""


class _Event(BaseModel):
    action: str | None = None
    pull_number: int | None = Field(None, validation_alias=AliasPath("pull_request", "number"))
    issue_number: int | None = Field(None, validation_alias=AliasPath("issue", "number"))
    issue_as_pull: object = Field(None, validation_alias=AliasPath("issue", "pull_request"))
    sha: str | None = Field(
        None,
        validation_alias=AliasChoices(
            AliasPath("pull_request", "head", "sha"), AliasPath("workflow_run", "head_sha")
        ),
    )
    source_event: str | None = Field(None, validation_alias=AliasPath("workflow_run", "event"))


def python_command(script: str, *arguments: object) -> str:
    """For a shell. No variable of the job's can change how the script starts."""
    return shlex.join([sys.executable, "-I", "-S", "-X", "utf8", script, *map(str, arguments)])


def write_script(folder: Path) -> Path:
    """The operator's own hook, if there is one, runs after the admission."""
    own = os.environ.get(VARIABLE)
    admit = f"exec bash -e {shlex.quote(own)}" if own else "exit 0"
    script = folder / "job-started.sh"
    script.write_text(_SCRIPT.format(ask=python_command(hook_client.__file__, folder), admit=admit))
    return script


@asynccontextmanager
async def answering(
    folder: Path,
    admit: Callable[[JobOrigin | None], Awaitable[Admission]],
    env: dict[str, str],
    greeting: str,
) -> AsyncIterator[None]:
    """Answers one request. `admit` is given None if the hook's account of the job is unreadable."""
    asked: asyncio.Queue[tuple[asyncio.StreamReader, asyncio.StreamWriter]] = asyncio.Queue()

    async def answer() -> None:
        reader, writer = await asked.get()
        server.close()
        with closing(writer):
            admission = await admit(await in_thread(_origin_in, await reader.readline()))
            admitted = admission.state == "admitted"
            refusal = f"Flopgate did not run this job. {admission.reason}"
            escaped = refusal.replace("%", "%25").replace("\r", "%0D").replace("\n", "%0A")
            message = greeting if admitted else f"::error::{escaped}"
            writer.write(
                json.dumps({"admitted": admitted, "message": message, "env": env}).encode()
            )

    descriptor = os.open(folder, os.O_RDONLY)
    try:  # A socket's path has at most 107 bytes.
        path = f"/proc/self/fd/{descriptor}/{hook_client.SOCKET}"
        server = await asyncio.start_unix_server(lambda *ends: asked.put_nowait(ends), path)
    finally:
        os.close(descriptor)
    task = asyncio.create_task(answer())
    try:
        yield
    finally:
        server.close()
        await cancel(task)


def origin_of(environment: Mapping[str, str], payload: bytes) -> JobOrigin:
    event = _Event.model_validate_json(payload)
    return JobOrigin(
        repository_id=int(environment["GITHUB_REPOSITORY_ID"]),
        run_id=int(environment["GITHUB_RUN_ID"]),
        run_attempt=int(environment["GITHUB_RUN_ATTEMPT"]),
        action=event.action,
        pull_number=event.issue_number if event.issue_as_pull else event.pull_number,
        sha=event.sha,
        source_event=event.source_event,
    )


def _origin_in(request: bytes) -> JobOrigin | None:
    try:
        environment = json.loads(request)
        return origin_of(environment, Path(environment["GITHUB_EVENT_PATH"]).read_bytes())
    except (OSError, KeyError, TypeError, ValueError):
        return None
