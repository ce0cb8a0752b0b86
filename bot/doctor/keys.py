"""Checks the secret key and the webhook secret, and how far their rotation has come."""

from collections.abc import Iterator

from bot.doctor.finding import Finding
from bot.settings import Settings
from bot.store.queries.secrets import Keys, SealedValue


def examine_keys(settings: Settings) -> Iterator[Finding]:
    if settings.secret_key is None:
        fix = "Set it to the output of `openssl rand -hex 32`."
        text = "FLOPGATE_SECRET_KEY is not set, and secrets and sign-in need it."
        yield Finding("warning", "settings", text, fix)
    if settings.previous_webhook_secret:
        text = "Webhooks that are signed with FLOPGATE_PREVIOUS_WEBHOOK_SECRET are still accepted."
        fix = "Put FLOPGATE_WEBHOOK_SECRET in the App's settings. Then remove the previous one."
        yield Finding("warning", "settings", text, fix)


def examine_secrets(stored: list[SealedValue], keys: Keys) -> Iterator[Finding]:
    behind = [each for each in stored if not each.opens_with(keys[:1])]
    if unreadable := [each.name for each in behind if not each.opens_with(keys)]:
        text = f"No key of these settings opens {', '.join(unreadable)}."
        fix = "Put their key in FLOPGATE_PREVIOUS_SECRET_KEY, or store them again."
        yield Finding("fault", "secrets", text, fix)
    if needing := len(behind) - len(unreadable):
        text = f"FLOPGATE_PREVIOUS_SECRET_KEY is still needed, for {needing} of {len(stored)}."
        fix = "Once every process has been restarted, run `flopgate secret reencrypt`."
        yield Finding("warning", "secrets", text, fix)
    elif len(keys) > 1:
        text = "No stored value needs FLOPGATE_PREVIOUS_SECRET_KEY."
        fix = "Remove it, unless it is the next key. Whoever signed in under it signs in again."
        yield Finding("warning", "secrets", text, fix)
    elif stored and not behind:
        yield Finding("ok", "secrets", f"FLOPGATE_SECRET_KEY opens each of {len(stored)}.")
