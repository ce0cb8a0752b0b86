"""The JSON schema that gives editors completion. `flopgate check` finds more than it does."""

import json

from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue
from pydantic_core import core_schema

from bot.pipeline.schema import Pipeline


class _ForEditors(GenerateJsonSchema):
    def field_title_should_be_set(self, schema: object) -> bool:
        return False

    def default_schema(self, schema: core_schema.WithDefaultSchema) -> JsonSchemaValue:
        """Editors insert a key's default, which helps only if it is a single value."""
        generated = super().default_schema(schema)
        if not isinstance(generated.get("default"), str | int | float):
            generated.pop("default", None)
        return generated


def json_schema() -> str:
    schema = Pipeline.model_json_schema(schema_generator=_ForEditors)
    return json.dumps({"$schema": _ForEditors.schema_dialect, **schema}, indent=2) + "\n"
