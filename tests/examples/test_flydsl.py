import pytest

from bot.devtools.fake_github.model import FakeApp
from tests.devtools.fake_github import controls
from tests.examples.stubs import (
    behaviour,
    calls,
    example,
    log_of,
    scripts,
    start_by_hand,
    with_image,
)
from tests.service.pipelines import states

ONE_GPU = ["linux-flydsl-mi325-1", "linux-flydsl-mi355-1", "linux-flydsl-navi-2"]
EIGHT_GPUS = ["linux-flydsl-mi325-8", "linux-flydsl-mi355-8"]
TESTS = [f"test ({label})" for label in ONE_GPU]
MULTI_GPU = [f"Multi-GPU Communication Operator Tests ({label})" for label in EIGHT_GPUS]
PRIVILEGES = ["ipc=host", "network=host", "cap-add=SYS_PTRACE", "security-opt=seccomp=unconfined"]

pytestmark = pytest.mark.timeout(400)

# The "wheel" is a copy of speeds.sh, so a side is only as fast as the wheel that it installed.
TOOLS = r"""
build_llvm.sh) mkdir -p $MLIR_PATH; cd /llvm-project; tar -czf mlir_install.tgz mlir_install ;;
build_ci_wheels.sh)
    set -e; test -d $MLIR_PATH; mkdir -p $CI_WHEEL_OUTPUT_DIR/{pr,tools}; cd $CI_WHEEL_OUTPUT_DIR
    cp ../speeds.sh pr/flydsl.whl; touch pr/fly-opt tools/FileCheck
    chmod +x pr/fly-opt tools/FileCheck ;;
*.whl) cp "${@: -1}" /installed ;;
"git clone"*) mkdir $AITER_REPO; echo flydsl==0.1 > $AITER_REPO/requirements.txt ;;
run_tests.sh) test -x build-fly/bin/fly-opt && test -x "$(command -v FileCheck)" ;;
run_benchmark.sh) . /installed; echo "gemm,4096x4096,fp8,-,$tflops,ok" ;;
*benchmark_output_to_csv.py*)
    { echo op,shape,dtype,tbps,tflops,status; grep ^gemm, "$2"; } > "$3" ;;
*--output_csv*)
    . /installed
    echo rank,shape,dtype,world_size,mode,avg_time_us,acc_res > "$3"
    for shape in "${!allreduce[@]}"; do
        echo "aggregate,\"($shape, 8192)\",fp16,8,cudagraph,${allreduce[$shape]},pass" >> "$3"
    done ;;
"""


def speeds(tflops=1000, small=20, medium=100, large=1000, odd=50):
    times = f"[2]={small:.2f} [128]={medium:.2f} [4096]={large:.2f} [33]={odd:.2f}"
    return {"speeds.sh": f"tflops={tflops:.3f}\nallreduce=({times})\n"}


@pytest.fixture
async def repo(idle_repo, image):
    idle_repo.patience = 150  # A run here starts a dozen containers.
    await idle_repo.push(
        {
            **scripts("scripts/build_llvm.sh", "scripts/build_ci_wheels.sh"),
            **scripts("scripts/run_tests.sh", "scripts/run_benchmark.sh"),
            "scripts/benchmark_output_to_csv.py": "",
            "tests/kernels/test_allreduce.py": "",
            "thirdparty/llvm-build-info.json": "{}",
            **behaviour(TOOLS),
            **speeds(),
        }
    )
    # Without the pipeline file's own push run, which would only take time.
    with idle_repo.github.webhooks.held():
        await idle_repo.configure(with_image(example("flydsl"), image))
    idle_repo.access.tokens["actions"] = controls.add_app(
        idle_repo.github, FakeApp(id=2, slug="actions", permissions={"checks": "write"})
    )
    return idle_repo


async def start_runner(repo, name, **offer):
    await repo.start_runner(name, allowed_privileges=PRIVILEGES, host_jobs=False, **offer)


async def finish_checks(repo, sha, conclusion, languages=("Python", "C++")):
    for language in languages:
        body = {"name": f"Check {language} Code Style", "head_sha": sha, "conclusion": conclusion}
        await repo.api("POST", "check-runs", body, by="actions")


async def test_a_change_of_docs_passes_the_named_checks_without_a_runner(repo):
    pr = await repo.open_pull_request({"docs/a.txt": "", "README.md": "", "art/logo.jpeg": ""})
    await pr.label("multi-gpu")
    await finish_checks(repo, pr.sha, "success", ["C++"])
    await pr.check("queued", says="Waiting for the check Check Python Code Style.")

    await finish_checks(repo, pr.sha, "success", ["Python"])

    skipped = dict.fromkeys(["wheels", *TESTS, *MULTI_GPU], "skipped")
    assert states(await pr.check("success")) == {"checks": "passed", **skipped}
    for job in TESTS:
        await pr.check("success", name=f"flopgate / {job}")


async def test_nothing_is_built_when_the_other_check_fails(repo):
    pr = await repo.open_pull_request(speeds(tflops=1100))

    await finish_checks(repo, pr.sha, "failure")

    assert states(await pr.check("failure", says="Code Style failed"))["wheels"] == "blocked"
    for job in TESTS:
        await pr.check("failure", name=f"flopgate / {job}")


@pytest.mark.long
async def test_one_build_serves_every_gpu_and_the_label_adds_the_allreduce_rule(repo):
    await repo.git("push", "-q", repo.access.git_urls["repo"], "main~1:refs/tags/v0.1.0")
    await start_runner(repo, "builder", labels=["build-only-flydsl"], slots=1)
    await start_runner(repo, "small", labels=ONE_GPU, gpus=3)
    await start_runner(repo, "large", labels=EIGHT_GPUS, gpus=16)
    slower = speeds(tflops=800, small=28, medium=130, large=1100, odd=float("nan"))
    pr = await repo.open_pull_request(slower)
    await finish_checks(repo, pr.sha, "success")

    check = await pr.check("success")

    assert [states(check)[job] for job in TESTS + MULTI_GPU] == ["passed"] * 3 + ["off"] * 2
    builds = [await log_of(repo, check, job) for job in states(check) if job.startswith("wheels")]
    assert len(builds) == 3, "one each for the head, the base and the tag"
    assert all(" on builder-" in log and "Simulated GPU" not in log for log in builds)
    assert sum(calls(log).count("build_llvm.sh") for log in builds) == 1, "then it is cached"
    mi325, _, navi = [await log_of(repo, check, job) for job in TESTS]
    assert calls(mi325).count("run_tests.sh") == 1, "baselines are measured, not tested"
    assert "ROCm/aiter" in mi325
    assert "ROCm/aiter" not in navi
    for baseline in ("main", "v0.1.0"):
        assert check.summary.count(f"1 of 1 benchmarks regressed** against `{baseline}`") == 3

    await pr.label("multi-gpu")

    after = await pr.check("failure", says="2 of 7 jobs failed")
    assert await log_of(repo, after, "wheels") in builds
    assert (await log_of(repo, after, MULTI_GPU[0])).count("Simulated GPU") == 8
    report = await pr.check("failure", name=f"flopgate / {MULTI_GPU[0]}")
    regressed, broken = [row for row in report.summary.splitlines() if "🔴" in row]
    assert "(128, 8192)" in regressed, "8 µs is too little, and so is 10%"
    assert "(33, 8192)" in broken


async def test_by_hand_the_builder_can_be_chosen_and_8_gpus_follow_even_failed_tests(repo):
    failing = "run_tests.sh) echo 'gemm is wrong' > /tmp/gemm.log; exit 1 ;;"
    sha = await repo.push(behaviour(failing, TOOLS), "experiment", start="main")
    await start_runner(repo, "small", labels=ONE_GPU, gpus=3)

    await start_by_hand(repo, "--ref", "experiment", "--input", f"prepare_runner={ONE_GPU[0]}")

    check = await repo.until(
        lambda: repo.check(sha, "failure", name="flopgate (manual)"),
        lambda check: [states(check)[job] for job in TESTS] == ["failed"] * 3,
    )
    assert [states(check)[job] for job in MULTI_GPU] == ["queued"] * 2
    assert states(check)["checks"] == "skipped"
    assert " on small-" in await log_of(repo, check, "wheels")
    assert "gemm is wrong" in await log_of(repo, check, TESTS[0])
