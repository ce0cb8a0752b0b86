"""The server's settings, read from FLOPGATE_* variables. docs/operating.md lists them."""

from pathlib import Path
from typing import Annotated, Self, TypeVar

from cryptography.hazmat.primitives.serialization import load_pem_private_key
from pydantic import (
    AfterValidator,
    AliasChoices,
    Field,
    HttpUrl,
    PositiveFloat,
    SecretStr,
    ValidationError,
    model_validator,
)
from pydantic_settings import BaseSettings, SettingsConfigDict

Address = Annotated[str, AfterValidator(lambda text: str(HttpUrl(text)).rstrip("/"))]


class SettingsError(Exception):
    pass


class StorageSettings(BaseSettings):
    """Enough for the commands that touch only the server's own data."""

    model_config = SettingsConfigDict(env_prefix="FLOPGATE_", env_ignore_empty=True)

    data_dir: Path = Path("flopgate-data")
    database_url: SecretStr | None = Field(
        None, validation_alias=AliasChoices("flopgate_database_url", "database_url")
    )
    storage_url: str | None = None
    secret_key: Annotated[SecretStr, Field(min_length=32)] | None = None


class Settings(StorageSettings):
    app_id: int
    webhook_secret: SecretStr
    public_url: Address
    private_key: SecretStr | None = None
    private_key_file: Path | None = None
    github_api_url: Address = "https://api.github.com"
    redis_url: str | None = Field(
        None,
        pattern="^(redis|rediss|unix)://",
        validation_alias=AliasChoices("flopgate_redis_url", "redis_url"),
    )
    client_id: str | None = None
    client_secret: SecretStr | None = None

    retention_days: PositiveFloat = 90
    cache_gigabytes: PositiveFloat = 50
    sweep_seconds: PositiveFloat = 60
    lease_seconds: PositiveFloat = 90
    settle_seconds: PositiveFloat = 5
    progress_seconds: PositiveFloat = 10
    tick_seconds: PositiveFloat = 0.5

    @classmethod
    def of(cls, values: dict[str, str]) -> Self:
        """These values and the defaults, whatever the environment says."""
        defaults = {name: each.default for name, each in cls.model_fields.items()}
        return cls.model_validate(defaults | values)

    @property
    def private_key_pem(self) -> str:
        if self.private_key:
            return self.private_key.get_secret_value()
        if self.private_key_file:
            return self.private_key_file.read_text()
        raise ValueError("neither is set")

    @model_validator(mode="after")
    def _key_is_usable(self) -> Self:
        try:
            pem = self.private_key_pem.encode()
            load_pem_private_key(pem, password=None, unsafe_skip_rsa_key_validation=True)
        except (OSError, TypeError, ValueError) as error:
            raise ValueError(
                "FLOPGATE_PRIVATE_KEY or FLOPGATE_PRIVATE_KEY_FILE must give the App's key, "
                f"in PEM form: {error}"
            ) from error
        return self


S = TypeVar("S", bound=StorageSettings)


def from_environment(kind: type[S]) -> S:
    try:
        return kind()
    except ValidationError as error:
        lines = []
        for problem in error.errors():
            message = problem["msg"].removeprefix("Value error, ")
            if problem["loc"]:
                name = f"FLOPGATE_{problem['loc'][0]}".upper()
                missing = problem["type"] == "missing"
                message = f"{name} is not set" if missing else f"{name}: {message}"
            lines.append(message)
        raise SettingsError("\n".join(lines)) from error
