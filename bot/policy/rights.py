"""Who may do what, from a person's role, their teams and the permissions file."""

from dataclasses import dataclass
from enum import Enum

from pydantic import BaseModel, ConfigDict, NonNegativeFloat, TypeAdapter, ValidationError


class Right(Enum):
    """Each value says who has it."""

    ASK = "anyone"
    OWN_RUN = "the author, people with write access, and `can_rerun_failed_ci`"
    RERUN = "people with write access, and `can_rerun_failed_ci`"
    OPEN_GATES = "people with write access, and `can_tag_run_ci_label`"
    CHOOSE_TESTS = "people with write access, and `cooldown_interval_minutes: 0`"
    OVERRIDE = "people with the maintain or admin role"


class Grant(BaseModel):
    """One person's entry in the permissions file, in sglang's format."""

    model_config = ConfigDict(strict=True, frozen=True)

    can_tag_run_ci_label: bool = False
    can_rerun_failed_ci: bool = False
    cooldown_interval_minutes: NonNegativeFloat | None = None


class GrantsError(ValueError):
    pass


_GRANTS = TypeAdapter(dict[str, Grant])


def read_grants(file: bytes) -> dict[str, Grant]:
    try:
        grants = _GRANTS.validate_json(file.decode("utf-8-sig"))
    except UnicodeDecodeError as error:
        raise GrantsError("it is not UTF-8 text") from error
    except ValidationError as error:
        problem = error.errors()[0]
        raise GrantsError(": ".join([*map(str, problem["loc"]), problem["msg"]])) from error
    return {login.casefold(): grant for login, grant in grants.items()}


@dataclass(frozen=True)
class Person:
    login: str
    writes: bool = False
    maintains: bool = False
    is_author: bool = False
    grant: Grant | None = None

    def may(self, right: Right) -> bool:
        grant = self.grant or Grant()
        return {
            Right.ASK: True,
            Right.OWN_RUN: self.writes or grant.can_rerun_failed_ci or self.is_author,
            Right.RERUN: self.writes or grant.can_rerun_failed_ci,
            Right.OPEN_GATES: self.writes or grant.can_tag_run_ci_label,
            Right.CHOOSE_TESTS: self.writes or grant.cooldown_interval_minutes == 0,
            Right.OVERRIDE: self.maintains,
        }[right]

    def cooldown_minutes(self, default: float) -> float:
        """A person's own interval can shorten the wait, but never lengthen it."""
        own = self.grant.cooldown_interval_minutes if self.grant else None
        return 0 if self.writes else min(default, default if own is None else own)
