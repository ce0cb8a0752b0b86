"""The job specification: the part of a job that is stored with an attempt and sent to a runner.

It is compiled from the pipeline file, but is a format of its own. The file can therefore gain,
respell or re-default a key without changing a queued job or confusing an older runner. The names
and defaults here are version 1 and never change; they are read from the file's attributes of the
same name. A new key needs a default that means the old behaviour, and an entry in `JobCapability`.
"""

from typing import Literal, get_args

from pydantic import BaseModel, ConfigDict, Field

from bot.pipeline.expressions.analysis import leaves
from bot.results import ReadOptions, Threshold

MAX_PAIRS_AT_ONCE = 8

JobCapability = Literal[
    "artifacts.if-no-files-found",
    "artifacts.when",
    "benchmark.interleave",
    "benchmark.pairs-at-once",
    "cache.restore-keys",
    "container.ports",
    "shards",
]
Capability = Literal[JobCapability, "actions-runners", "nodes"]
"""A key that the first release's runners do not know."""
CAPABILITIES: tuple[Capability, ...] = get_args(JobCapability)
"""Those that every runner of this release offers."""
SERVES_ACTIONS: Capability = "actions-runners"
SPANS_NODES: Capability = "nodes"


class Spec(BaseModel):
    """A part of the specification. `model_validate` compiles it from the file's section."""

    model_config = ConfigDict(
        alias_generator=lambda name: name.rstrip("_").replace("_", "-"),
        serialize_by_alias=True,
        validate_by_name=True,
        from_attributes=True,
        frozen=True,
    )


class ScriptSpec(Spec):
    shell: str | None = None
    working_directory: str | None = None


class DefaultsSpec(Spec):
    run: ScriptSpec = ScriptSpec()


class StepSpec(ScriptSpec):
    run: str
    name: str | None = None
    id: str | None = None
    if_: str | None = None
    env: dict[str, str] = Field(default_factory=dict)
    timeout_minutes: float | str | None = None
    continue_on_error: bool | str = False
    clear_tool_cache_on_failure: bool = False


class CredentialsSpec(Spec):
    username: str
    password: str


class ContainerSpec(Spec):
    image: str
    dockerfile: str | None = None
    build_args: dict[str, str] = Field(default_factory=dict)
    credentials: CredentialsSpec | None = None
    options: str = ""
    volumes: list[str] = Field(default_factory=list)
    ports: list[str] = Field(default_factory=list)
    env: dict[str, str] = Field(default_factory=dict)


class CheckoutSpec(Spec):
    fetch_depth: int = 1
    submodules: bool | Literal["recursive"] = False
    merge: bool = False


class ArtifactsSpec(Spec):
    paths: list[str]
    retention_days: float = 7
    when: Literal["success", "failure", "always"] = "success"
    if_no_files_found: Literal["error", "warn", "ignore"] = "error"


class CacheSpec(Spec):
    path: list[str]
    key: str
    restore_keys: list[str] = Field(default_factory=list)


class AutofixSpec(Spec):
    message: str


class ChosenTestsSpec(Spec):
    paths: list[str]
    run: str


class ShardsSpec(Spec):
    list_: str


class BenchmarkSpec(ScriptSpec):
    run: str = ""
    results: list[str]
    interleave: bool = False
    pairs_at_once: int | None = None
    overlay: list[str] = Field(default_factory=list)
    read: ReadOptions = ReadOptions()
    thresholds: list[Threshold] = Field(default_factory=list)
    max_rounds: int = 20
    max_minutes: float | None = None


class JobSpec(Spec):
    """What running a job takes. Gates, needs, matrices and the like stay with the server."""

    exclusive: bool = False
    nodes: int = 1
    grace_seconds: float | None = None
    container: ContainerSpec | None = None
    checkout: CheckoutSpec = CheckoutSpec()
    env: dict[str, str] = Field(default_factory=dict)
    defaults: DefaultsSpec = DefaultsSpec()
    cache: list[CacheSpec] = Field(default_factory=list)
    steps: list[StepSpec] = Field(default_factory=list)
    outputs: dict[str, str] = Field(default_factory=dict)
    artifacts: ArtifactsSpec | None = None
    junit: list[str] = Field(default_factory=list)
    shards: ShardsSpec | None = None
    rerun_test: ChosenTestsSpec | None = None
    autofix: AutofixSpec | None = None
    benchmark: BenchmarkSpec | None = None

    @property
    def required_capabilities(self) -> tuple[Capability, ...]:
        places = (at for at, _ in leaves(self.model_dump(exclude_defaults=True)))
        used = {"".join(f"{key}." for key in at if isinstance(key, str)) for at in places}
        if self.benchmark and not self.benchmark.results:  # It needs `flopgate_bench` too.
            used.add("benchmark.interleave.")
        known = (*CAPABILITIES, SPANS_NODES)
        return tuple(key for key in known if any(at.startswith(f"{key}.") for at in used))
