"""What the nouns share."""

from pydantic import BaseModel, ConfigDict

Inputs = dict[str, str | bool]


class Value(BaseModel):
    model_config = ConfigDict(frozen=True, ser_json_bytes="base64", val_json_bytes="base64")
