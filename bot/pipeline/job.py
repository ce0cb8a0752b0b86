"""The schema of one job."""

from typing import Annotated, Literal

from pydantic import BeforeValidator, Field, JsonValue, NonNegativeInt, PositiveFloat, PositiveInt

from bot.pipeline.fields import Env, Expression, OneOrMore, Section, Text, shorthand
from bot.results import ReadOptions, Rules, Threshold


class RunDefaults(Section):
    shell: str | None = None
    working_directory: Text | None = None


class Defaults(Section):
    run: RunDefaults = RunDefaults()


class Step(RunDefaults):
    run: Text
    name: Text | None = None
    id: str | None = None
    if_: Text | None = None
    env: Env = Field(default_factory=dict)
    timeout_minutes: PositiveFloat | Expression | None = None
    continue_on_error: bool | Expression = False
    clear_tool_cache_on_failure: bool = False
    """Empty RUNNER_TOOL_CACHE unless this step succeeds, so a half-made set-up is not reused."""


class Strategy(Section):
    matrix: dict[str, JsonValue] | Expression | None = None
    fail_fast: bool = True
    max_parallel: PositiveInt | None = None


class Credentials(Section):
    username: Text
    password: Text


class Container(Section):
    image: Text
    dockerfile: Text | None = None
    """Built, from the commit under test, if the image cannot be pulled."""
    build_args: Env = Field(default_factory=dict)
    credentials: Credentials | None = None
    options: Text = ""
    volumes: OneOrMore[Text] = Field(default_factory=list)
    env: Env = Field(default_factory=dict)


class Checkout(Section):
    fetch_depth: NonNegativeInt = 1
    """Commits of history; 0 is all of it, with tags."""
    submodules: bool | Literal["recursive"] = False
    merge: bool = False
    """Test the head merged with the base branch's tip."""


class Artifacts(Section):
    paths: OneOrMore[Text]
    retention_days: PositiveFloat = 7


class Cache(Section):
    path: OneOrMore[Text]
    key: Text


class Autofix(Section):
    message: Text


class Baseline(Section):
    """Written as `base`, `latest-tag`, `{latest-tag: PATTERN}` or `{ref: NAME}`."""

    kind: Literal["base", "latest-tag", "ref"]
    value: str = ""

    @property
    def name(self) -> str:
        """What `fail-on` calls it."""
        return self.value if self.kind == "ref" else self.kind


def _baseline(value: object) -> object:
    if isinstance(value, str):
        return {"kind": value}
    if isinstance(value, dict) and len(value) == 1:
        [(kind, argument)] = value.items()
        return {"kind": kind, "value": argument}
    return value


class Benchmark(RunDefaults):
    run: Text
    """One observation: run once a round for each side."""
    results: OneOrMore[Text]
    against: OneOrMore[Annotated[Baseline, BeforeValidator(_baseline)]] = Field(
        default_factory=lambda: [Baseline(kind="base")]
    )
    fail_on: OneOrMore[str] = Field(default_factory=lambda: ["base"])
    overlay: OneOrMore[Text] = Field(default_factory=list)
    """Files of the head that are laid over each baseline, such as the benchmark's script."""
    read: ReadOptions = ReadOptions()
    thresholds: list[Threshold] = Field(default_factory=list)
    max_rounds: PositiveInt = Rules().max_rounds
    max_minutes: PositiveFloat | None = None


class ChosenTests(Section):
    paths: OneOrMore[str]
    """The test files that `/rerun-test` may name for this job."""
    run: Text
    """Takes the place of the last step, with the chosen tests as its arguments, `"$@"`."""
    groups: dict[str, OneOrMore[str]] = Field(default_factory=dict)


class Job(Section):
    name: Text | None = None
    gate: str | None = None
    needs: OneOrMore[str] = Field(default_factory=list)
    if_: Text | None = None
    paths: OneOrMore[str] | None = None
    paths_ignore: OneOrMore[str] | None = None
    strategy: Strategy = Strategy()
    continue_on_error: bool | Expression = False
    timeout_minutes: PositiveFloat | Expression = 360
    retries: Annotated[int, Field(ge=0, le=5)] = 0
    check: bool = False
    """Give the job a check of its own, for branch protection that names it."""

    wait_for: OneOrMore[Text] = Field(default_factory=list)
    workflow: str | None = None
    with_: Env = Field(default_factory=dict)

    runs_on: OneOrMore[Text] = Field(default_factory=list)
    gpus: NonNegativeInt | Literal["all"] | Expression = 0
    container: Annotated[Container, BeforeValidator(shorthand("image"))] | None = None
    checkout: Checkout = Checkout()
    env: Env = Field(default_factory=dict)
    defaults: Defaults = Defaults()
    cache: OneOrMore[Cache] = Field(default_factory=list)
    steps: list[Step] = Field(default_factory=list)
    outputs: Env = Field(default_factory=dict)
    artifacts: Annotated[Artifacts, BeforeValidator(shorthand("paths"))] | None = None
    junit: OneOrMore[Text] = Field(default_factory=list)
    rerun_test: ChosenTests | None = None
    autofix: Autofix | None = None
    benchmark: Benchmark | None = None
