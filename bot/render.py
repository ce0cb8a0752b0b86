"""The one template loader. In Markdown, HTML and chat, a value is text unless marked otherwise."""

import re
from datetime import UTC, datetime
from functools import lru_cache
from typing import Any
from zlib import crc32

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from bot.results import units

MAX_CHECK_BYTES = 65_535
MAX_COMMENT_BYTES = 64_000  # Leaves room for the marker, and for the note that it is outdated.

_MARKUP = re.compile(r"[\\`*\[\]|~$]|(?<![^\W_])_|_(?![^\W_])|^[-+=#]|(?<=^\d)[.)](?!\d)")
# GitHub finds mentions, references and links in rendered text, where backslashes are gone.
_AUTOLINKED = re.compile(r"(@|#(?=\d)|:(?=//)|\bwww(?=\.))", re.IGNORECASE)
# What starts a mention or a link in some chat service.
_LIVE_IN_CHAT = re.compile(r"(@|\](?=\()|:(?=//)|\bwww(?=\.))", re.IGNORECASE)
_UNPRINTABLE = re.compile(r"[\x00-\x08\x0b-\x1f\x7f\ud800-\udfff\u202a-\u202e\u2066-\u2069]")


def _line(value: object, length: int) -> str:
    line = " ".join(_UNPRINTABLE.sub(" ", str(value)).split())
    return line if len(line) <= length else f"{line[: length - 1]}…"


def _text(value: object) -> Markup:
    if isinstance(value, Markup):
        return value
    return _escaped(_line(value, 600))


@lru_cache(maxsize=4096)  # A check's rows say the same few things, again and again.
def _escaped(line: str) -> Markup:
    line = _AUTOLINKED.sub("\\1\N{ZERO WIDTH SPACE}", line)
    line = _MARKUP.sub(lambda found: f"\\{found[0]}", line)
    return Markup(line.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;"))


def _chat_text(value: object) -> Markup:
    """Slack, Teams and Feishu find mentions in angle brackets, and share no way to escape them."""
    if isinstance(value, Markup):
        return value
    line = _LIVE_IN_CHAT.sub("\\1\N{ZERO WIDTH SPACE}", _line(value, 200))
    return Markup(line.replace("<", "‹").replace(">", "›"))


def _fence(text: str, at_least: int) -> str:
    return "`" * max([at_least, *(len(run) + 1 for run in re.findall("`+", text))])


def _code(value: object) -> Markup:
    line = _line(value, 200) or " "
    fence = _fence(line, 1)
    return Markup(f"{fence} {line} {fence}" if "`" in line else f"`{line}`")


def _cell(value: object) -> Markup:
    """Code in a table, where even a code span does not protect a bar."""
    return Markup(re.sub(r"(\\?)\|", lambda bar: r"\ \|" if bar[1] else r"\|", str(_code(value))))


def _block(text: str, language: str = "text") -> Markup:
    text = _UNPRINTABLE.sub("", text).strip("\n")
    fence = _fence(text, 3)
    return Markup(f"{fence}{language}\n{text}\n{fence}")


def _figure(value: float | None, unit: str = "") -> str:
    if value is None:
        return "–"
    value, unit = units.readable(value, unit)
    digits = f"{value:,.0f}" if 10_000 <= abs(value) < 1e12 else f"{value:.4g}"
    return f"{digits} {unit}".strip()


def _percent(fraction: float | None) -> Markup:
    return Markup("–" if fraction is None else f"{fraction:+.1%}")


def _duration(seconds: float, rough: bool = False) -> str:
    """In its two largest units, or in one if `rough`."""
    left = max(0, int(seconds))
    parts: list[str] = []
    for unit, size in {"d": 86_400, "h": 3600, "min": 60, "s": 1}.items():
        count, left = divmod(left, size)
        if count or parts:
            parts.append(f"{count} {unit}")
    return " ".join(parts[: 1 if rough else 2]) or "0 s"


def _clock(seconds: float) -> str:
    """As a stopwatch shows it."""
    minutes, left = divmod(max(0, round(seconds)), 60)
    hours, minutes = divmod(minutes, 60)
    return f"{hours}:{minutes:02}:{left:02}" if hours else f"{minutes}:{left:02}"


@lru_cache(maxsize=4096)
def _anchor(name: str) -> str:
    """An id for the part of a page that is about a job, whatever characters its name has."""
    return f"job-{crc32(name.encode()):08x}"


def _hours(hours: float) -> str:
    return f"{hours:,.1f}" if hours >= 1 else f"{hours:.3f}"


def _moment(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).isoformat(timespec="seconds")


def _environment(**options: Any) -> Environment:
    environment = Environment(
        loader=PackageLoader("templates", ""),
        undefined=StrictUndefined,
        auto_reload=False,
        trim_blocks=True,
        lstrip_blocks=True,
        **options,
    )
    environment.filters |= {
        "code": _code,
        "cell": _cell,
        "block": _block,
        "figure": _figure,
        "percent": _percent,
        "duration": _duration,
        "anchor": _anchor,
        "clock": _clock,
        "hours": _hours,
        "moment": _moment,
    }
    return environment


_BY_KIND = {
    "md": _environment(autoescape=True, finalize=_text),
    "chat": _environment(autoescape=True, finalize=_chat_text),
    "html": _environment(autoescape=True),
    "svg": _environment(autoescape=True),
    "txt": _environment(autoescape=False),
}


def _environment_of(name: str) -> Environment:
    return _BY_KIND[name.split(".")[-2]]


def render(name: str, /, **values: Any) -> str:
    return _environment_of(name).get_template(name).render(values).strip()


def macro(template: str, name: str, /, **values: Any) -> str:
    module = _environment_of(template).get_template(template).module
    return str(getattr(module, name)(**values)).strip()


def wording(code: str, /, **values: Any) -> str:
    """The text of a reason, by its code in templates/reasons.txt.j2."""
    return macro("reasons.txt.j2", code, **values)


def fitted(name: str, max_bytes: int, /, **values: Any) -> str:
    """Renders with a smaller and smaller `max_rows` for its lists, until the text fits."""
    max_rows = 1000
    while (
        len((text := render(name, max_rows=max_rows, **values)).encode()) > max_bytes and max_rows
    ):
        max_rows = max_rows * 2 // 3
    return text.encode()[:max_bytes].decode(errors="ignore")
