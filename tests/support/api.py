"""A client of `/api/v1` that holds every exchange to the description that the server gives."""

import json
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import quote

from jsonschema import Draft202012Validator

from bot.operations.access import create_api_token
from bot.operations.base import Operator


async def api_token(world, role="admin", name=None, **limits):
    return await create_api_token(
        world.services, Operator("ada", "cli"), name or role, role, **limits
    )


def remote(world, token):
    """A laptop's environment: none of the server's settings."""
    return {"FLOPGATE_SERVER": world.access.bot_url, "FLOPGATE_API_TOKEN": token}


@dataclass
class DescribedApi:
    """It knows of an operation only what the description says."""

    world: Any
    description: dict
    succeeded: set = field(default_factory=set)

    @classmethod
    async def of(cls, world):
        return cls(
            world, json.loads(await world.page(f"{world.access.bot_url}/api/v1/openapi.json"))
        )

    @property
    def operations(self):
        return {
            each["operationId"]: (method, path, each)
            for path, methods in self.description["paths"].items()
            for method, each in methods.items()
        }

    async def call(self, token, operation_id, /, **arguments):
        """Returns the status and the body."""
        method, path, operation = self.operations[operation_id]
        places = {each["name"]: each for each in operation["parameters"]}
        body = {name: value for name, value in arguments.items() if name not in places}
        query = {k: v for k, v in arguments.items() if k in places and places[k]["in"] == "query"}
        path = path.format_map({name: quote(str(value), "") for name, value in arguments.items()})
        url = self.description["servers"][0]["url"] + path
        headers = {"Authorization": f"Bearer {token}"} if token else {}
        sending = self.world.session.request(
            method, url, params=query, json=body or None, headers=headers
        )
        async with sending as response:
            status, answer = response.status, await response.read()
        described = operation["responses"][str(status)]
        if "$ref" in described:
            described = self.description["components"]["responses"][str(status)]
        if status == 200:
            self.succeeded.add(operation_id)
            assert {name for name, each in places.items() if each["required"]} <= arguments.keys()
            for name in places.keys() & arguments.keys():
                self._check(arguments[name], places[name]["schema"])
            if body or "requestBody" in operation:
                self._check(body, operation["requestBody"]["content"]["application/json"]["schema"])
        if "*/*" in described["content"]:
            return status, answer
        assert response.content_type == "application/json"
        self._check(json.loads(answer), described["content"]["application/json"]["schema"])
        return status, json.loads(answer)

    async def ok(self, token, operation_id, /, **arguments):
        status, answer = await self.call(token, operation_id, **arguments)
        assert status == 200, answer
        return answer

    def _check(self, value, schema):
        Draft202012Validator(schema | {"components": self.description["components"]}).validate(
            value
        )
