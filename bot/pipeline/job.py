"""The schema of one job. The docstrings of keys are what editors show."""

from enum import StrEnum
from typing import Annotated, Literal

from pydantic import AfterValidator, BeforeValidator, Field, JsonValue, StrictBool, WithJsonSchema

from bot.pipeline.fields import (
    MAX_GPUS,
    MAX_LEGS,
    Count,
    Env,
    Expression,
    Flag,
    FlagOrExpression,
    Identifier,
    InsidePath,
    InsidePaths,
    Minutes,
    MinutesOrExpression,
    NamedValues,
    NameRule,
    NonEmptyText,
    NotEmpty,
    OneOrMore,
    Patterns,
    Section,
    Shell,
    ShortForm,
    Text,
    expecting,
    shorthand,
)
from bot.pipeline.spec import MAX_PAIRS_AT_ONCE
from bot.results import ReadOptions, Rules, Threshold

_WORKFLOW_FILE = NameRule(
    r"\w[\w.-]*\.ya?ml", "Give the name of a file in `.github/workflows`, such as `tests.yml`."
)
_WorkflowFile = Annotated[str, AfterValidator(_WORKFLOW_FILE)]


class RunDefaults(Section):
    shell: Shell | None = None
    """`bash`, `sh`, `python`, or a command with `{0}` for the script's path."""
    working_directory: Text | None = None
    """Where the script starts; by default, the checkout."""


class Defaults(Section):
    run: RunDefaults = RunDefaults()
    """For every script that does not say otherwise."""


class Step(RunDefaults):
    run: NonEmptyText
    """The script."""
    name: Text | None = None
    id: Identifier | None = None
    """Lets later steps read `steps.ID.outputs`, `outcome` and `conclusion`."""
    if_: NonEmptyText | None = None
    """By default, `success()`."""
    env: Env = Field(default_factory=dict)
    timeout_minutes: MinutesOrExpression | None = None
    continue_on_error: FlagOrExpression = False
    """A failure of this step does not fail the job."""
    clear_tool_cache_on_failure: Flag = False
    """Empty RUNNER_TOOL_CACHE unless this step succeeds, so a half-made set-up is not reused."""


class Strategy(Section):
    matrix: Annotated[
        dict[str, JsonValue] | Expression | None, expecting("a mapping of lists, or one `${{ }}`")
    ] = None
    """Lists of values, `include` and `exclude`. The job runs once for each combination."""
    fail_fast: Flag = True
    """Cancel the other legs and shards when one fails."""
    max_parallel: Count | None = None
    """The most legs that run at once."""


class Credentials(Section):
    username: NonEmptyText
    password: NonEmptyText


class Container(Section):
    image: NonEmptyText
    dockerfile: InsidePath | None = None
    """Built, from the commit under test, if the image cannot be pulled."""
    build_args: Env = Field(default_factory=dict)
    credentials: Credentials | None = None
    """For the image's registry."""
    options: Text = ""
    """Flags of `docker run`, as far as the runner's operator allows them."""
    volumes: OneOrMore[NonEmptyText] = Field(default_factory=list)
    """`SOURCE:TARGET`, as far as the runner's operator allows them."""
    ports: OneOrMore[NonEmptyText] = Field(default_factory=list)
    """`PORT`, or `HOST_PORT:PORT` if the runner's operator allows it, to publish on the machine."""
    env: Env = Field(default_factory=dict)


class Checkout(Section):
    fetch_depth: Annotated[int, Field(ge=0, lt=2**31), expecting("a whole number, 0 or more")] = 1
    """Commits of history; 0 is all of it, with tags."""
    submodules: Annotated[
        StrictBool | Literal["recursive"], expecting("`true`, `false` or `recursive`")
    ] = False
    merge: Flag = False
    """Test the head merged with the base branch's tip."""


class Artifacts(Section):
    paths: Annotated[InsidePaths, NotEmpty]
    retention_days: Annotated[
        float, Field(gt=0, le=400), expecting("a number above 0, up to 400")
    ] = 7
    when: Literal["success", "failure", "always"] = "success"
    """How the steps must have ended for the files to be kept."""
    if_no_files_found: Literal["error", "warn", "ignore"] = "error"
    """What it means if `paths` match nothing."""


class Cache(Section):
    path: Annotated[InsidePaths, NotEmpty]
    key: NonEmptyText
    """What is saved under a key never changes."""
    restore_keys: OneOrMore[NonEmptyText] = Field(default_factory=list)
    """Without an exact match: the newest cache whose key starts with one of these, in order."""


class Autofix(Section):
    message: NonEmptyText
    """The commit's message, as plain text."""


class Baseline(Section):
    """Written as `base`, `latest-tag`, `{latest-tag: PATTERN}` or `{ref: NAME}`."""

    kind: Literal["base", "latest-tag", "ref"]
    value: Text  # With a default it could be sent as `{kind: base}`, which reads as a short form.

    @property
    def name(self) -> str:
        """What `fail-on` calls it."""
        return self.value if self.kind == "ref" else self.kind


def _baseline(value: object) -> object:
    if isinstance(value, str):
        return {"kind": value, "value": ""}
    if isinstance(value, dict) and len(value) == 1:
        [(kind, argument)] = value.items()
        return {"kind": kind, "value": argument}
    return value


def _complete(baseline: Baseline) -> Baseline:
    if baseline.kind != "latest-tag" and bool(baseline.value.strip()) != (baseline.kind == "ref"):
        raise ValueError("`ref` needs a value, and `base` takes none")
    return baseline


_BASELINE_WITH_VALUE = {
    "type": "object",
    "properties": {key: {"type": ["string", "number"]} for key in ("latest-tag", "ref")},
    "additionalProperties": False,
    "minProperties": 1,
    "maxProperties": 1,
}
_WrittenBaseline = Annotated[
    Baseline,
    BeforeValidator(_baseline),
    AfterValidator(_complete),
    expecting("`base`, `latest-tag`, `{latest-tag: PATTERN}` or `{ref: NAME}`"),
    WithJsonSchema({"anyOf": [{"enum": ["base", "latest-tag"]}, _BASELINE_WITH_VALUE]}),
]
_PairCount = Annotated[
    int,
    Field(ge=1, le=MAX_PAIRS_AT_ONCE),
    expecting(f"a whole number from 1 to {MAX_PAIRS_AT_ONCE}"),
]


class Benchmark(RunDefaults):
    run: Text = ""
    """One observation: run once a round for each side. A `workflow` job has none."""
    results: Annotated[InsidePaths, NotEmpty] = Field(default_factory=list)
    """The files that `run` writes. Without any, its calls of `measure` or `do_bench` are judged."""
    interleave: Flag = False
    """Base and head run at once, and take turns at each timed call."""
    pairs_at_once: _PairCount | None = None
    """How many interleaved pairs start together. By default, up to 4 of one Python command."""
    against: OneOrMore[_WrittenBaseline] = Field(
        default_factory=lambda: [Baseline(kind="base", value="")]
    )
    """What the head is compared with; by default, `base`."""
    fail_on: OneOrMore[NonEmptyText] = Field(default_factory=lambda: ["base"])
    """The baselines against which a regression fails the job; by default, `base`."""
    overlay: InsidePaths = Field(default_factory=list)
    """Files of the head that are laid over each baseline, such as the benchmark's script."""
    read: ReadOptions = ReadOptions()
    thresholds: list[Threshold] = Field(default_factory=list)
    """Limits by case. The first that covers a case applies."""
    max_rounds: Count = Rules().max_rounds
    max_minutes: Minutes | None = None
    """No new round starts after this long."""


class ChosenTests(Section):
    paths: Patterns
    """The test files that `/rerun-test` may name for this job."""
    run: NonEmptyText
    """Takes the place of the last step, with the chosen tests as its arguments, `"$@"`."""
    groups: dict[str, Annotated[OneOrMore[NonEmptyText], NotEmpty]] = Field(default_factory=dict)
    """Names that stand for lists of tests."""


class Shards(Section):
    count: Annotated[
        Annotated[int, Field(ge=1, le=MAX_LEGS)] | Literal["auto"],
        expecting(f"a whole number from 1 to {MAX_LEGS}, or `auto`"),
    ]
    """How many jobs share the tests. With `auto`, as many as `minutes` takes."""
    list_: NonEmptyText
    """A script that prints one test file or test id a line."""
    minutes: Minutes = 10.0
    """With `count: auto`, how long the tests of one shard should take."""


_WrittenContainer = Annotated[
    Container, shorthand("image"), ShortForm(lambda full: full["properties"]["image"])
]
_WrittenArtifacts = Annotated[
    Artifacts, shorthand("paths"), ShortForm(lambda full: full["properties"]["paths"])
]


class JobKind(StrEnum):
    """What does a job's work."""

    STEPS = "steps"
    """One of Flopgate's runners."""
    WAIT_FOR = "wait-for"
    """Other checks on the commit, which the server watches."""
    WORKFLOW = "workflow"
    """A workflow that the server starts in GitHub Actions."""
    SERVED = "served"
    """GitHub's runner program, for a workflow's job. No job of the file is of this kind."""


class Job(Section):
    name: NonEmptyText | None = None
    """What the check calls the job. Unless it uses `matrix`, a leg's values are added."""
    gate: NonEmptyText | None = None
    """The job runs only while this gate is open."""
    needs: OneOrMore[NonEmptyText] = Field(default_factory=list)
    """Jobs that finish first. Their artifacts are restored into this one."""
    if_: NonEmptyText | None = None
    """By default, `success()`: every job in `needs` has passed."""
    paths: Patterns | None = None
    """Run only if a changed file matches."""
    paths_ignore: Patterns | None = None
    """Skip if every changed file matches."""
    strategy: Strategy = Strategy()
    continue_on_error: FlagOrExpression = False
    """A failure of this job does not fail the check."""
    timeout_minutes: MinutesOrExpression = 360.0
    retries: Annotated[int, Field(ge=0, le=5), expecting("a whole number from 0 to 5")] = 0
    """How many more times a failed job is tried."""
    check: Flag = False
    """Give the job a check of its own, for branch protection that names it."""

    wait_for: OneOrMore[NonEmptyText] = Field(default_factory=list)
    """Other checks on this commit that must pass. Such a job needs no runner."""
    rerun_workflows: OneOrMore[_WorkflowFile] = Field(default_factory=list)
    """The workflows behind `wait-for`. They run again when the gate opens, and on a rerun."""
    workflow: _WorkflowFile | None = None
    """An Actions workflow to start, whose result is this job's."""
    with_: NamedValues = Field(default_factory=dict)
    """The inputs of `workflow`. One of them must hand it `github.sha`."""
    forks: Flag = False
    """Start `workflow` for a fork's approved commit too, with the repository's Actions secrets."""

    runs_on: OneOrMore[NonEmptyText] = Field(default_factory=list)
    """Labels that the runner must all have."""
    gpus: Annotated[
        Annotated[int, Field(ge=0, le=MAX_GPUS)] | Literal["all"] | Expression,
        expecting(f"a whole number from 0 to {MAX_GPUS}, `all` or one `${{{{ }}}}`"),
    ] = 0
    """How many GPUs the job has to itself."""
    nodes: Annotated[int, Field(ge=1, le=1024), expecting("a whole number from 1 to 1024")] = 1
    """How many nodes of a Slurm cluster the job gets, each with its `gpus`."""
    exclusive: Flag = False
    """No other job runs on the machine meanwhile."""
    grace_seconds: Annotated[
        Annotated[float, Field(ge=0, le=600)] | None, expecting("a number from 0 to 600")
    ] = None
    """How long its processes have between SIGTERM and SIGKILL; by default, the runner's choice."""
    reuse: Flag = False
    """Keep an earlier pass on this pull request, if nothing that the job rests on has changed."""
    container: _WrittenContainer | None = None
    checkout: Checkout = Checkout()
    env: Env = Field(default_factory=dict)
    defaults: Defaults = Defaults()
    cache: OneOrMore[Cache] = Field(default_factory=list)
    """Folders that are restored before the steps and saved after them."""
    steps: list[Step] = Field(default_factory=list)
    outputs: NamedValues = Field(default_factory=dict)
    """What other jobs read as `needs.JOB.outputs`."""
    artifacts: _WrittenArtifacts | None = None
    """Files that are kept, and restored into the jobs that need this one."""
    junit: InsidePaths = Field(default_factory=list)
    """JUnit XML reports that the steps write."""
    shards: Shards | None = None
    """Split the tests over several jobs. Each finds its own in `FLOPGATE_TESTS_FILE`."""
    rerun_test: ChosenTests | None = None
    """How `/rerun-test` runs single tests in this job."""
    autofix: Autofix | None = None
    """Commit what the steps changed to the pull request's branch."""
    benchmark: Benchmark | None = None
    """Measure the head and its baselines by turns. `steps` set up each side."""

    @property
    def kind(self) -> JobKind:
        if self.wait_for:
            return JobKind.WAIT_FOR
        return JobKind.WORKFLOW if self.workflow else JobKind.STEPS
