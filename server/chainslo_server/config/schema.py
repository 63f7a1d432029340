"""The config's JSON Schema, for editors. `chainslo validate` checks more than it can."""

from typing import Any

from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue
from pydantic_core import core_schema

from chainslo_server.config.model import Config


class _AsWritten(GenerateJsonSchema):
    def default_schema(self, schema: core_schema.WithDefaultSchema) -> JsonSchemaValue:
        """Leave defaults out: Pydantic would give 90s as PT1M30S, which the file does not take."""
        return self.generate_inner(schema["schema"])

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False


def json_schema() -> dict[str, Any]:
    schema = Config.model_json_schema(schema_generator=_AsWritten)
    # A chain may be named with no keys, to take everything from `defaults`.
    schema["$defs"]["Chain"]["type"] = ["object", "null"]
    return {"$schema": _AsWritten.schema_dialect, **schema}
