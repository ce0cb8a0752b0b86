"""The API's OpenAPI description, made from the operations' signatures."""

from functools import cache
from inspect import getdoc
from typing import Any

from pydantic import BaseModel, TypeAdapter
from pydantic.json_schema import JsonSchemaMode

from bot.operations.endpoints import ENDPOINTS, Endpoint

Json = dict[str, Any]

REFUSALS = {
    "400": "An argument cannot be used.",
    "401": "The token is missing, wrong, revoked or expired.",
    "403": "The token's role or repositories do not allow it.",
    "404": "There is no such thing.",
    "409": "It cannot be done as things stand.",
    "413": "The body is too large.",
    "429": "The token has made too many requests. See `Retry-After`.",
    "503": "The server's storage is away or full. Try again.",
}


class Refusal(BaseModel):
    error: str
    argument: str | None = None


@cache
def description() -> Json:
    endpoints = sorted(ENDPOINTS.values(), key=lambda each: each.path)
    kinds: list[tuple[object, JsonSchemaMode, TypeAdapter[Any]]] = [
        (Refusal, "validation", TypeAdapter(Refusal)),
        *((each, "validation", TypeAdapter(each.arguments)) for each in endpoints),
        *((each, "serialization", each.result) for each in endpoints if each.result),
    ]
    found, shared = TypeAdapter.json_schemas(kinds, ref_template="#/components/schemas/{model}")
    schemas, paths = shared["$defs"], dict[str, Json]()
    for each in endpoints:
        arguments = schemas.pop(each.arguments.__name__)
        described = _operation(each, arguments, found.get((each, "serialization")))
        paths.setdefault(each.path, {})[each.method.lower()] = described
    refusal = _json(found[Refusal, "validation"])
    return {
        "openapi": "3.1.0",
        "info": {"title": "Flopgate", "version": "1"},
        "security": [{"token": []}],
        "paths": paths,
        "components": {
            "schemas": schemas,
            "responses": {code: {"description": text} | refusal for code, text in REFUSALS.items()},
            "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
        },
    }


def _operation(endpoint: Endpoint, arguments: Json, result: Json | None) -> Json:
    properties, required = arguments["properties"], arguments.get("required", [])
    in_path = [name for name in properties if f"{{{name}}}" in endpoint.path]
    in_body = [name for name in properties if endpoint.has_body and name not in in_path]
    limit = ", and a token for all repositories" if endpoint.whole_server else ""
    needs = f"It needs the role `{endpoint.role}`{limit}."
    answer: Json = {"content": {"*/*": {}}} if result is None else _json(result)
    described: Json = {
        "operationId": endpoint.function.__name__,
        "description": f"{getdoc(endpoint.function)}\n\n{needs}",
        "parameters": [
            {
                "name": name,
                "in": "path" if name in in_path else "query",
                "required": name in required,
                "schema": schema,
            }
            for name, schema in properties.items()
            if name not in in_body
        ],
        "responses": {
            "200": {"description": "Done."} | answer,
            **{code: {"$ref": f"#/components/responses/{code}"} for code in REFUSALS},
        },
    }
    if in_body:
        needed = [name for name in required if name in in_body]
        body = arguments | {"properties": {name: properties[name] for name in in_body}}
        described["requestBody"] = {"required": bool(needed)} | _json(body | {"required": needed})
    return described


def _json(schema: Json) -> Json:
    return {"content": {"application/json": {"schema": schema}}}
