"""Checks an Apprise URL and sends a message to it, each time in a child process.

Apprise's plugins take 40 MB, and block for as long as a receiver likes. Unlike a thread, a child
gives its memory back and can be ended. It runs this file, so this imports nothing of Flopgate.
"""

import asyncio
import json
import logging
import os
import re
import signal
import sys
from contextlib import suppress
from functools import partial
from logging.handlers import BufferingHandler
from typing import Any
from urllib.parse import unquote

SEND_SECONDS = 30

# What the child gets of the environment. Some plugins would send with the server's AWS keys.
_PASSED_ON = re.compile(
    r"PATH|PYTHON\w+|LD_LIBRARY_PATH|LANG|LC_\w+|TZ|SSL_CERT_\w+|\w+_CA_BUNDLE|\w+_PROXY", re.I
)
# With Apprise's own, a slow receiver would get a message at every try, and a long one at none.
_DEFAULT_OPTIONS = {"rto": 20, "overflow": "truncate"}
_LOCAL_SCHEMES = re.compile(r"blink1|cupss?|dbus|gio|glib|gnome|kde|macosx|qt|syslog|windows")
_FILE_OPTIONS = re.compile(r"template|keyfile|subfile|pgp.*")
# In other schemes, a token may stand in the host's place.
_SCHEMES_WITH_HOSTS = re.compile(r"(json|xml|form|mailto|apprise|mmost|gotify|workflow)s?")


class SendError(Exception):
    """A URL that cannot be used, or a message that was not taken. It quotes no credential."""


async def check_url(url: str) -> str:
    """Returns what may be shown of it."""
    return await _in_child(url, None)


async def send(url: str, title: str, body: str, level: str) -> None:
    await _in_child(url, {"title": title, "body": body, "notify_type": level})


async def _in_child(url: str, message: dict[str, str] | None) -> str:
    try:
        child = await asyncio.create_subprocess_exec(
            *(sys.executable, "-P", __file__),
            stdin=asyncio.subprocess.PIPE,
            stdout=asyncio.subprocess.PIPE,
            stderr=asyncio.subprocess.DEVNULL,
            env={name: value for name, value in os.environ.items() if _PASSED_ON.fullmatch(name)},
            start_new_session=True,  # Ctrl-C is for the server, which lets a message finish.
        )
    except OSError as error:
        raise SendError(f"The sender did not start: {error}") from error
    try:
        output, _ = await child.communicate(json.dumps([url, message, SEND_SECONDS]).encode())
    finally:
        with suppress(ProcessLookupError):
            child.kill()
        await child.wait()
    if child.returncode == -signal.SIGALRM:
        raise SendError(f"There was no answer in {SEND_SECONDS} seconds.")
    if child.returncode:
        raise SendError(output.decode() or f"The sender ended with code {child.returncode}.")
    return output.decode()


def carry_out(url: str, message: dict[str, Any] | None) -> str:
    """The child's work. It returns the URL's address."""
    import apprise

    # Apprise says why something failed only in its log.
    logger, heard = logging.getLogger("apprise"), BufferingHandler(capacity=1000)
    heard.setLevel(logging.WARNING)
    logger.addHandler(heard)
    try:
        parts = _DEFAULT_OPTIONS | _parts_of(url)
        asset = apprise.AppriseAsset(app_id="Flopgate", app_desc="Flopgate", async_mode=False)
        plugin = apprise.Apprise.instantiate(parts, asset, suppress_exceptions=False)
        # As text, which Apprise escapes for the services that take only Markdown or HTML.
        notify = partial(apprise.Apprise(plugin).notify, body_format="text")
        if plugin is not None and (message is None or notify(**message)):
            return _address(parts)
        cause = heard.buffer[-1].getMessage() if heard.buffer else ""
    except SendError:
        raise
    except Exception as error:  # Each plugin has its own.
        cause = str(error)
    finally:
        logger.removeHandler(heard)
    raise SendError(_redacted(cause, url) or "Apprise gives no cause.")


def _parts_of(url: str) -> dict[str, Any]:
    from apprise.plugins import N_MGR, url_to_dict

    if not (found := re.fullmatch(r"([a-z0-9]{1,32})://\S*", url, re.I)):
        raise SendError("Write one Apprise URL with no spaces, such as json://HOST:PORT/PATH.")
    scheme = found[1].lower()
    if _LOCAL_SCHEMES.fullmatch(scheme):
        raise SendError(f"{scheme}:// acts on the server's own machine, which is not allowed.")
    parts: dict[str, Any] | None = url_to_dict(url)  # type: ignore[no-untyped-call]
    if not parts and scheme in ("http", "https"):
        raise SendError("Apprise knows no service at this address. For a webhook, write jsons://.")
    if not parts and scheme not in N_MGR:
        raise SendError(f"Apprise has no scheme {scheme}://.")
    if not parts or (isinstance(port := parts.get("port"), int) and not 0 < port < 2**16):
        raise SendError(f"Apprise cannot read this {scheme}:// URL. Check its host and its port.")
    if option := next(filter(_FILE_OPTIONS.fullmatch, parts.get("qsd", ())), None):
        raise SendError(f"The option {option} can name a file of the server, which is not allowed.")
    return parts


def _address(parts: dict[str, Any]) -> str:
    if not _SCHEMES_WITH_HOSTS.fullmatch(scheme := parts["schema"]):
        return f"{scheme}://…"
    return f"{scheme}://{parts['host']}" + (f":{parts['port']}" if parts.get("port") else "")


def _redacted(text: str, url: str) -> str:
    """Without any part of the URL but its scheme, since Apprise quotes what it refuses."""
    rest = url.partition("://")[2]
    parts = {
        spelling
        for part in re.split(r"[/:@?&=,;#]", f"{rest}/{unquote(rest)}")
        for spelling in (part, unquote(part))
        if spelling
    }
    for part in sorted(parts, key=len, reverse=True):
        # A short one is hidden only as a word, or little of the text would be left.
        pattern = re.escape(part) if len(part) > 5 else rf"(?<!\w){re.escape(part)}(?!\w)"
        text = re.sub(pattern, "…", text, flags=re.I)
    return " ".join(text.split())[:300]


def _main() -> None:
    url, message, seconds = json.load(sys.stdin)
    signal.alarm(seconds)  # So it ends in time, even if the server is killed.
    try:
        output, code = carry_out(url, message), 0
    except SendError as error:
        output, code = str(error), 1
    os.write(sys.stdout.fileno(), output.encode(errors="replace"))
    os._exit(code)  # At once: until the server has stored the delivery, a crash would repeat it.


if __name__ == "__main__":
    _main()
