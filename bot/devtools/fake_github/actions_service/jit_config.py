"""The just-in-time configuration, which tells the runner program who it is and where to poll."""

import base64
import json
import uuid
from functools import cache

from cryptography.hazmat.primitives.asymmetric import rsa

from bot.devtools.fake_github.model import Json, SiteUrls
from bot.devtools.fake_github.runners import FakeRunner

BROKER_PATH = "/_actions/broker/{key}/"
KEY_BYTES = 256


def encoded_config(site: SiteUrls, runner: FakeRunner, work_folder: str) -> str:
    """Holds the files that the program writes into its root."""
    url = site.web_url + BROKER_PATH.format(key=runner.key)
    client = {"clientId": str(uuid.UUID(runner.key)), "authorizationUrl": f"{url}token"}
    files: dict[str, Json] = {
        ".runner": {
            "agentId": runner.id,
            "agentName": runner.name,
            "poolId": runner.group.id,
            "poolName": runner.group.name,
            "workFolder": work_folder,
            **dict.fromkeys(["ephemeral", "disableUpdate", "useV2Flow"], True),
            **dict.fromkeys(["serverUrl", "serverUrlV2"], url),
        },
        ".credentials": {"scheme": "OAuth", "data": client},
        ".credentials_rsaparams": _key_parameters(),
    }
    return _encoded({name: _encoded(content) for name, content in files.items()})


@cache
def _key_parameters() -> Json:
    """One key for all runners, since making one is slow."""
    key = rsa.generate_private_key(public_exponent=65537, key_size=8 * KEY_BYTES).private_numbers()
    whole = {"modulus": key.public_numbers.n, "d": key.d}
    halves = {"p": key.p, "q": key.q, "dp": key.dmp1, "dq": key.dmq1, "inverseQ": key.iqmp}
    raw = {
        "exponent": key.public_numbers.e.to_bytes(3),
        **{name: number.to_bytes(KEY_BYTES) for name, number in whole.items()},
        **{name: number.to_bytes(KEY_BYTES // 2) for name, number in halves.items()},
    }
    return {name: base64.b64encode(value).decode() for name, value in raw.items()}


def _encoded(content: Json) -> str:
    return base64.b64encode(json.dumps(content).encode()).decode()
