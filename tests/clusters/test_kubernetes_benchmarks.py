"""The sides of a benchmark, in the one container that has the GPU. The figures are made up."""

import json

import pytest

from tests.clusters.test_kubernetes import pytestmark  # noqa: F401
from tests.service.pipelines import job, pipeline
from tests.support.kubernetes_images import NON_ROOT_IMAGE, PYTHON_IMAGE, SHELL_IMAGE

SLOWER = "`gemm` | 100 µs | 150 µs"


def times(microseconds):
    return f"case,time_us\ngemm,{microseconds}\n"


async def slow_down(provisioner, steps, run, *other_jobs, image=SHELL_IMAGE, keys=None, **settings):
    """A pull request that makes times.csv worse."""
    benchmark = json.dumps({"run": run, "max-rounds": 4} | (settings or {"results": "out.csv"}))
    bench = job("bench", steps, container=image, gpus=1, benchmark=benchmark, **keys or {})
    await provisioner.repo.configure(pipeline(*other_jobs, bench), {"times.csv": times(100)})
    await provisioner.start()
    return await provisioner.repo.open_pull_request({"times.csv": times(150)})


async def table_of(provisioner, pr):
    await pr.check("failure", says="regressed")
    [table] = await provisioner.repo.until(pr.benchmark_comments)
    return table


async def test_an_artifact_that_holds_its_builds_path_leads_to_its_own_side(provisioner):
    script = 'mkdir dist; cp times.csv dist/; echo "cp $PWD/dist/times.csv out.csv" > dist/run'
    build = job("build", script, container=SHELL_IMAGE, artifacts="[dist]")
    run = 'sh dist/run; note "$FLOPGATE_SIDE on $FLOPGATE_GPUS"'

    pr = await slow_down(provisioner, "true", run, build, keys={"needs": "[build]"})

    assert SLOWER in await table_of(provisioner, pr)
    assert provisioner.repo.notes().keys() == {"head on sim-0", "base on sim-0"}
    await provisioner.nothing_left()


@pytest.mark.parametrize(
    ("steps", "run", "image"),
    [
        ('cp times.csv "$HOME/"', "cp ~/times.csv out.csv", NON_ROOT_IMAGE),
        ("cp times.csv /tmp/built", "cp /tmp/built out.csv", SHELL_IMAGE),
        ('ln -sfn "$PWD" /tmp/app', "cp /tmp/app/times.csv out.csv", SHELL_IMAGE),
        ("httpd -p 127.0.0.1:18473", "wget -O out.csv 127.0.0.1:18473/times.csv", SHELL_IMAGE),
        (
            """cp times.csv "$(python -c 'import site; print(site.getsitepackages()[0])')/" """,
            "cp $(python -c 'import sys; print(sys.prefix)')/lib/*/*/times.csv out.csv",
            PYTHON_IMAGE,
        ),
    ],
    ids=["home", "copy", "link", "server", "python"],
)
async def test_each_side_measures_what_it_has_installed(provisioner, steps, run, image):
    pr = await slow_down(provisioner, steps, run, image=image)

    assert SLOWER in await table_of(provisioner, pr)


async def test_no_side_can_install_into_the_image(provisioner):
    pr = await slow_down(provisioner, "cp times.csv /etc/", "cp /etc/times.csv out.csv")

    check = await pr.check("failure")

    assert "exited with code 1" in check.summary


async def test_the_sides_take_turns(provisioner):
    run = """python -c '
import time, flopgate_bench
seconds = int(open("times.csv").read().split(",")[-1]) / 2e4
flopgate_bench.measure("gemm", lambda: time.sleep(seconds))'"""

    pr = await slow_down(provisioner, "true", run, image=PYTHON_IMAGE, interleave=True)

    table = await table_of(provisioner, pr)
    assert "took turns" in table
