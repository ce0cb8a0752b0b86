"""The server's settings, from FLOPGATE_* variables and a file. docs/operating.md lists them."""

import os
import re
from contextlib import suppress
from difflib import get_close_matches
from functools import cached_property
from io import StringIO
from pathlib import Path
from typing import Annotated, Self, TypeVar

from cryptography.hazmat.primitives.serialization import load_pem_private_key
from dotenv.parser import parse_stream
from pydantic import (
    AfterValidator,
    AnyUrl,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    HttpUrl,
    NonNegativeFloat,
    PositiveFloat,
    SecretStr,
    ValidationError,
    model_validator,
)

PREFIX = "FLOPGATE_"
FILE_VARIABLE = "FLOPGATE_ENV_FILE"
PLATFORM_VARIABLES = ("DATABASE_URL", "REDIS_URL")
"""Hosting platforms set these, so they count without the prefix too."""
LOGIN = re.compile(r"[A-Za-z0-9][A-Za-z0-9_-]*")


class SettingsError(Exception):
    """The settings cannot be used. The message names the variable, and never its value."""


class NoSettingsError(SettingsError):
    """No server is configured here at all, as on a GPU machine."""


def _logins(text: str) -> list[str]:
    logins = re.split(r"[,\s]+", text.lower().strip(", "))
    if not all(map(LOGIN.fullmatch, logins)):
        raise ValueError("name users and organisations, like acme,acme-labs")
    return logins


def _service_url(url: str, *schemes: str) -> str:
    """A driver would take part of a badly written password for the host, and print it."""
    scheme, _, rest = url.partition("://")
    if scheme not in schemes:
        raise ValueError(f"it must start with {schemes[0]}://")
    if re.search(r"[/?#@\[\]].*@", rest):
        raise ValueError("percent-encode the signs in its password, as in %2F for /")
    return url


def _database_url(url: SecretStr) -> SecretStr:
    return SecretStr(_service_url(url.get_secret_value(), "postgresql", "postgres"))


def _redis_url(url: str) -> str:
    AnyUrl(_service_url(url, "redis", "rediss", "unix"))
    return url


Address = Annotated[str, AfterValidator(lambda text: str(HttpUrl(text)).rstrip("/"))]


class StorageSettings(BaseModel):
    """The settings of the commands that touch only the server's own data."""

    model_config = ConfigDict(hide_input_in_errors=True)

    data_dir: Path = Path("flopgate-data")
    database_url: Annotated[SecretStr, AfterValidator(_database_url)] | None = None
    storage_url: Annotated[str, Field(pattern="^s3://[^@]+$")] | None = None
    secret_key: Annotated[SecretStr, Field(min_length=32)] | None = None
    previous_secret_key: SecretStr | None = None

    @property
    def secret_keys(self) -> list[SecretStr]:
        """The first encrypts, and each decrypts."""
        keys = (self.secret_key, self.previous_secret_key)
        return [key for key in keys if key] if self.secret_key else []


class Settings(StorageSettings):
    app_id: int
    webhook_secret: SecretStr
    previous_webhook_secret: SecretStr | None = None
    public_url: Address
    private_key: SecretStr | None = None
    private_key_file: Path | None = None
    github_api_url: Address = "https://api.github.com"
    client_id: str | None = None
    client_secret: SecretStr | None = None
    accounts: Annotated[frozenset[str], BeforeValidator(_logins)] | None = None
    host: str = "127.0.0.1"
    port: int = Field(8080, ge=0, le=65535)
    redis_url: Annotated[str, AfterValidator(_redis_url)] | None = Field(None, repr=False)

    retention_days: PositiveFloat = 90
    cache_gigabytes: PositiveFloat = 50
    sweep_seconds: PositiveFloat = 60
    lease_seconds: PositiveFloat = 90
    reconcile_lease_seconds: PositiveFloat = 20
    settle_seconds: PositiveFloat = 5
    actions_hold_seconds: NonNegativeFloat = 60
    progress_seconds: PositiveFloat = 10
    tick_seconds: PositiveFloat = 0.5

    @classmethod
    def of(cls, values: dict[str, str]) -> Self:
        """These values and the defaults, whatever the environment says."""
        return cls.model_validate(values)

    @property
    def webhook_secrets(self) -> list[SecretStr]:
        return [each for each in (self.webhook_secret, self.previous_webhook_secret) if each]

    def serves(self, account: str) -> bool:
        return self.accounts is None or account.lower() in self.accounts

    @cached_property
    def private_key_pem(self) -> str:
        """Read once, so that it stays the key that the process started with."""
        if self.private_key:  # Where a value must be one line, its breaks are written as \n.
            return self.private_key.get_secret_value().replace("\\n", "\n")
        if self.private_key_file:
            return self.private_key_file.read_text()
        raise ValueError("neither is set")

    @model_validator(mode="after")
    def _key_is_usable(self) -> Self:
        try:
            pem = self.private_key_pem.encode()
            load_pem_private_key(pem, password=None, unsafe_skip_rsa_key_validation=True)
        except (OSError, TypeError, ValueError) as error:
            # An OSError quotes the path, which may be the key itself, put in the wrong variable.
            cause = error.strerror if isinstance(error, OSError) else error
            raise ValueError(
                "FLOPGATE_PRIVATE_KEY or FLOPGATE_PRIVATE_KEY_FILE must give the App's key, "
                f"in PEM form: {cause}"
            ) from error
        return self


S = TypeVar("S", bound=StorageSettings)

VARIABLES = {f"{PREFIX}{name.upper()}": name for name in Settings.model_fields}
_FORMER_NAMES = {"FLOPGATE_TURN_SECONDS": "reconcile_lease_seconds"}
# Of two names for one setting, the later wins.
_SPELLINGS = {name: name.lower() for name in PLATFORM_VARIABLES} | _FORMER_NAMES | VARIABLES
_PATHS = ("FLOPGATE_DATA_DIR", "FLOPGATE_PRIVATE_KEY_FILE")


def settings_file() -> Path:
    return Path(os.environ.get(FILE_VARIABLE) or "flopgate.env").absolute()


def from_environment(kind: type[S]) -> S:
    """The environment wins over the file, also with an empty value, which means the default."""
    file = settings_file()
    given = {
        setting: (variable, source[variable].strip())
        for source in (_variables_in(file), os.environ)
        for variable, setting in _SPELLINGS.items()
        if variable in source
    }
    values = {setting: value for setting, (_, value) in given.items() if value}
    default_data = file.parent / StorageSettings().data_dir
    if not (any(given[name][0].startswith(PREFIX) for name in values) or default_data.exists()):
        raise NoSettingsError(
            f"There are no server settings in {file} or in the environment. Go to the server's "
            f"folder, name the file in {FILE_VARIABLE}, or begin with `flopgate setup`. For a "
            "server elsewhere, set FLOPGATE_SERVER and FLOPGATE_API_TOKEN."
        )
    if not (values.keys() & {"data_dir", "database_url"} or default_data.exists()):
        _refuse_beside_compose(file)
    try:
        return kind.model_validate({"data_dir": default_data} | values)
    except ValidationError as error:
        lines = []
        for problem in error.errors():
            message = problem["msg"].removeprefix("Value error, ")
            if problem["type"] == "missing":
                message = f"{PREFIX}{str(problem['loc'][0]).upper()} is not set"
            elif problem["loc"]:
                message = f"{given[str(problem['loc'][0])][0]}: {message}"
            lines.append(message)
        raise SettingsError("\n".join(lines)) from error


def _refuse_beside_compose(file: Path) -> None:
    """Only compose.yml says where that server's data is, so a command here would make its own."""
    with suppress(OSError):
        composed = b"POSTGRES_PASSWORD" in file.with_name(".env").read_bytes()
        if composed and b"flopgate" in file.with_name("compose.yml").read_bytes():
            raise SettingsError(
                f"The server of {file.parent} runs under Docker Compose, and its data is there. "
                "Put `docker compose exec server` before this command. For a separate database "
                "on this machine, set FLOPGATE_DATA_DIR."
            )


def _variables_in(file: Path) -> dict[str, str]:
    """A line that cannot be used is an error: skipping it might lift a limit."""
    if not (file.exists() or os.environ.get(FILE_VARIABLE)):
        return {}
    try:
        text = file.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise SettingsError(f"{file} cannot be read: {error.strerror}") from error
    except UnicodeDecodeError as error:
        raise SettingsError(f"{file} must be saved as UTF-8") from error
    variables = {}
    for entry in parse_stream(StringIO(text)):
        written, name = entry.original.string, (entry.key or "").upper()
        line = entry.original.line + written[: -len(written.lstrip())].count("\n")
        if entry.error or (name and entry.value is None):
            raise SettingsError(f"{file}:{line}: write each setting as NAME=value")
        if "FLOPGATE" in name and name not in _SPELLINGS:
            [nearest] = get_close_matches(name, VARIABLES, n=1, cutoff=0)
            raise SettingsError(f"{file}:{line}: there is no setting {name}; {nearest} is nearest")
        value = entry.value or ""
        variables[name] = str(file.parent / value) if value and name in _PATHS else value
    return variables
