"""Hides secrets, in whole texts and in output that arrives in pieces."""

import base64
import json
from collections.abc import Iterable
from urllib.parse import quote

MASK = "***"
# Masking a key's lone `}` or `--` everywhere would make a log unreadable and hide nothing.
SHORTEST_MASKED_LINE = 4

Span = tuple[int, int]


class Masker:
    def __init__(self, secrets: Iterable[str] = ()) -> None:
        self._forms: set[str] = set()
        for secret in secrets:
            self.add(secret)

    def add(self, secret: str) -> None:
        whole = secret.strip()
        if not whole:
            return
        lines = {line.strip() for line in whole.splitlines()}
        self._forms |= {line for line in lines if len(line) >= SHORTEST_MASKED_LINE}
        self._forms |= {whole, json.dumps(whole)[1:-1], quote(whole, safe="")}
        self._forms.add(base64.b64encode(secret.encode()).decode())

    def finds(self, text: str) -> bool:
        return any(form in text for form in self._forms)

    def mask(self, text: str) -> str:
        return MaskedStream(self).feed(text, final=True)

    def mask_excerpt(self, text: str) -> str:
        """For a text that was cut, at either end, perhaps through a secret."""
        backwards = Masker()
        backwards._forms = {form[::-1] for form in self._forms}
        return backwards._mask_end(self._mask_end(self.mask(text))[::-1])[::-1]

    def _mask_end(self, text: str) -> str:
        start = self.undecided_from(text)
        return text[:start] + MASK if len(text) - start >= SHORTEST_MASKED_LINE else text

    def spans(self, text: str) -> list[Span]:
        """Every occurrence, overlapping ones too."""
        found = []
        for form in self._forms:
            start = text.find(form)
            while start >= 0:
                found.append((start, start + len(form)))
                start = text.find(form, start + 1)
        return sorted(found)

    def undecided_from(self, text: str) -> int:
        """Where the end of `text` could be the beginning of a secret."""
        earliest = len(text)
        for form in self._forms:
            start = text.find(form[0], max(0, len(text) - len(form) + 1), earliest)
            while start >= 0 and not form.startswith(text[start:]):
                start = text.find(form[0], start + 1, earliest)
            if start >= 0:
                earliest = start
        return earliest


class MaskedStream:
    """Holds back only what could still turn out to be a secret."""

    def __init__(self, masker: Masker) -> None:
        self._masker = masker
        self._held = ""
        self._covered = 0  # How much of the held text the last mask already stands for.

    def feed(self, piece: str, final: bool = False) -> str:
        text = self._held + piece
        cut = len(text) if final else self._masker.undecided_from(text)
        shown: list[str] = []
        position = self._covered
        for start, end in self._masker.spans(text):
            if start >= cut:
                break
            if start >= position:
                shown += [text[position:start], MASK]
            position = max(position, end)
        shown.append(text[position:cut])
        self._held, self._covered = text[cut:], max(0, position - cut)
        return "".join(shown)
