"""The `${{ }}` expressions of a job's own keys. Those of its steps are the runner's to evaluate."""

import json
import re
from typing import Any

from bot.devtools.fake_github.model import Json

# A string literal may hold `}}`.
EXPRESSION = re.compile(r"\$\{\{((?:'[^']*'|[^'])*?)\}\}")

_PROPERTY = re.compile(r"[A-Za-z_][\w-]*(\.[\w-]+)+")
_FROM_JSON = re.compile(r"fromJSON\((.*)\)", re.IGNORECASE)


def as_text(value: object) -> str:
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    if isinstance(value, bool):
        return str(value).lower()
    return "" if value is None else str(value)


def bare(condition: object) -> str:
    """An `if`, without the braces that it may have."""
    text = as_text(condition).strip()
    whole = only_expression(text)
    return text if whole is None else whole


def only_expression(text: str) -> str | None:
    """The expression, if the text is one and nothing else."""
    match = EXPRESSION.match(text)
    return match[1].strip() if match and match.end() == len(text) else None


def substitute(value: Any, contexts: Json) -> Any:
    """Fills in properties, and `fromJSON` of one. Any other expression stays as it is written."""
    if isinstance(value, dict):
        return {key: substitute(each, contexts) for key, each in value.items()}
    if isinstance(value, list):
        return [substitute(each, contexts) for each in value]
    if not isinstance(value, str):
        return value
    if (whole := only_expression(value)) is not None:
        return _evaluate(whole, contexts, value)
    return EXPRESSION.sub(lambda m: as_text(_evaluate(m[1].strip(), contexts, m[0])), value)


def _evaluate(expression: str, contexts: Json, otherwise: str) -> Any:
    if call := _FROM_JSON.fullmatch(expression):
        try:
            return json.loads(as_text(_evaluate(call[1].strip(), contexts, otherwise)))
        except ValueError:
            return otherwise
    if not _PROPERTY.fullmatch(expression):
        return otherwise
    value: Any = contexts
    for name in expression.lower().split("."):
        pairs = value.items() if isinstance(value, dict) else ()
        value = next((each for key, each in pairs if str(key).lower() == name), None)
    return value
