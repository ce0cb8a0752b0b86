"""A project's options for reading and judging. The pipeline file embeds these models."""

from collections.abc import Collection
from fnmatch import fnmatchcase
from typing import Annotated, Any, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, field_validator, model_validator

from bot.results import units
from bot.results.model import CaseNoise, Direction

DEFAULT_MAX_ROUNDS = 20


def matches(name: str, pattern: str) -> bool:
    """A glob in which brackets are plain text, as in `test_gemm[fp8]` and `Triton [FP16]`."""
    return fnmatchcase(name, pattern.replace("[", "[[]"))


def _as_list(value: Any) -> Any:
    items = value if isinstance(value, list | tuple) else [value]
    return [str(item).lower() if isinstance(item, bool) else item for item in items]


Names = Annotated[
    list[str], BeforeValidator(_as_list, json_schema_input_type=str | float | list[str | float])
]


class _Options(BaseModel):
    model_config = ConfigDict(
        frozen=True,
        extra="forbid",
        alias_generator=lambda name: name.replace("_", "-"),
        populate_by_name=True,
        coerce_numbers_to_str=True,
        allow_inf_nan=False,
    )


class ReadOptions(_Options):
    """How to read a results file, where its content does not say."""

    keys: Names = Field(default=[], description="The columns or fields that name a case.")
    metrics: Names = Field(
        default=[], description="The metrics to read, as globs. Default: the format's main ones."
    )
    where: dict[str, Names] = Field(
        default={}, description="Keep the rows in which each column matches one of its globs."
    )
    unit: str | None = Field(default=None, description="The unit of metrics that name none.")
    better: Direction | dict[str, Direction] | None = Field(
        default=None,
        description="`lower` or `higher`, for metrics whose unit does not tell. "
        "Or a map from globs of metrics or cases to directions, which overrules the unit.",
    )

    def spelled_like(self, columns: Collection[str]) -> Self:
        """With `M` for `m` if the table has only that, so that both sides' headers can be read."""
        by_plain_name = {units.plain_column(column): column for column in columns}

        def spelled(name: str) -> str:
            return name if name in columns else by_plain_name.get(units.plain_column(name), name)

        return self.model_copy(
            update={
                "keys": [*map(spelled, self.keys)],
                "metrics": [*dict.fromkeys([*self.metrics, *map(spelled, self.metrics)])],
                "where": {spelled(name): globs for name, globs in self.where.items()},
            }
        )


class Threshold(_Options):
    """How much worse a case may get. With both limits, a regression must exceed both."""

    cases: str = Field(default="*", description="The cases it applies to, as a glob.")
    metric: str = Field(default="*", description="The metrics it applies to, as a glob.")
    percent: float | None = Field(
        default=None, ge=0, description="The worsening to tolerate, in percent of the baseline."
    )
    absolute: str | None = Field(
        default=None, description="The worsening to tolerate, with its unit, such as `10us`."
    )

    @field_validator("percent", mode="before", json_schema_input_type=float | str | None)
    @classmethod
    def _allow_percent_sign(cls, value: Any) -> Any:
        return value.removesuffix("%").strip() if isinstance(value, str) else value

    @field_validator("absolute")
    @classmethod
    def _check_quantity(cls, value: str | None) -> str | None:
        if value is not None:
            units.parse_quantity(value)
        return value

    @model_validator(mode="after")
    def _check_has_limit(self) -> Self:
        if self.percent is None and self.absolute is None:
            raise ValueError("a threshold needs `percent`, `absolute` or both")
        return self

    def absolute_in(self, unit: str) -> float | None:
        """The absolute limit in this unit: 0 if there is none, None if it does not convert."""
        if self.absolute is None:
            return 0.0
        amount, own_unit = units.parse_quantity(self.absolute)
        factor = units.factor(own_unit, unit)
        return None if factor is None else amount * factor

    def covers(self, case: str, metric: str, unit: str) -> bool:
        return (
            matches(case, self.cases)
            and matches(metric, self.metric)
            and self.absolute_in(unit) is not None
        )


class Rules(_Options):
    thresholds: list[Threshold] = Field(
        default=[], description="Limits by case. The first that covers a case applies."
    )
    max_rounds: int = Field(
        default=DEFAULT_MAX_ROUNDS,
        ge=1,
        description="The most rounds to ask for. Under 3, only thresholds judge.",
    )
    interleaved: bool = Field(
        default=False, description="Each round is a pair of live processes that took turns."
    )
    pairs_at_once: int = Field(
        default=1, ge=1, description="How many pairs start together. A started one costs little."
    )
    noise: list[CaseNoise] = Field(
        default=[], description="From earlier runs. It guides the rounds, and proves nothing."
    )

    def threshold_for(
        self, case: str, metric: str, unit: str, other_names: Collection[str] = ()
    ) -> Threshold | None:
        for each in self.thresholds:
            if any(each.covers(name, metric, unit) for name in (case, *other_names)):
                return each
        return None


DEFAULT_OPTIONS = ReadOptions()
DEFAULT_RULES = Rules()
