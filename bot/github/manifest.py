"""The App's manifest. The file beside this one is a link to the top-level app.yml."""

from importlib.resources import files

from pydantic import BaseModel
from ruamel.yaml import YAML


class Manifest(BaseModel):
    name: str
    description: str
    public: bool
    default_events: list[str]
    default_permissions: dict[str, str]


def manifest() -> Manifest:
    text = files("bot.github").joinpath("app.yml").read_text()
    return Manifest.model_validate(YAML(typ="safe").load(text))
