"""How an Actions job's `docker` commands are rewritten."""

import shlex
from itertools import pairwise

import pytest

from bot.protocol import Gpu
from bot.runner.actions.docker_wrapper import rewritten
from bot.runner.actions.gpu_access import GpuAccess

NVIDIA = [Gpu(id=f"GPU-{letter}", name="H100", vendor="nvidia") for letter in "ab"]
AMD = [Gpu(id="0000:03", name="MI300X", vendor="amd", index=5, render_node="/dev/dri/renderD133")]
LABEL = "--label=flopgate.job=j"


@pytest.fixture(autouse=True)
def no_device_files(monkeypatch):
    monkeypatch.setattr("bot.runner.gpus.nvidia.devices", lambda ids: [])


def docker(command, gpus=NVIDIA, has_all=False):
    return rewritten(shlex.split(command), GpuAccess(gpus, has_all).wrapper_settings("j"))


def values(words, *names):
    """Those of these options before the image, in order."""
    words = words[: words.index("image")]
    spaced = [
        part for word in words for part in (word.split("=", 1) if word[:2] == "--" else [word])
    ]
    return [value for name, value in pairwise(spaced) if name in names]


def environment(words):
    return dict(each.partition("=")[::2] for each in values(words, "-e", "--env"))


@pytest.mark.parametrize(
    "command",
    [
        "run --gpus all image",
        "run --rm -it --gpus=all image",
        """container run -itd --gpus '"device=0,1,2"' image""",
        "--config /tmp/x create --name n --gpus 8 --entrypoint tail image -f /dev/null",
        "run --device nvidia.com/gpu=all -P image",
        "run --device=/dev/nvidia3 --init=true -v/a:/b image",
    ],
)
def test_a_container_that_asks_for_gpus_gets_the_jobs_own(command):
    words = docker(command)

    assert values(words, "--gpus", "--device") == ['"device=GPU-a,GPU-b"']
    assert LABEL in words
    assert environment(words)["FLOPGATE_GPUS"] == "GPU-a,GPU-b"


def test_the_containers_own_command_is_left_alone():
    words = docker("run -e A=1 -it image train --gpus all -e x --device /dev/dri")

    assert words[words.index("image") :] == shlex.split(
        "image train --gpus all -e x --device /dev/dri"
    )
    assert values(words, "--gpus") == []


def test_nvidias_runtime_cannot_be_told_to_show_more():
    words = docker("run --runtime nvidia -eNVIDIA_VISIBLE_DEVICES=all image")

    assert environment(words)["NVIDIA_VISIBLE_DEVICES"] == "GPU-a,GPU-b"


def test_a_container_may_choose_among_its_own_gpus_unless_it_sees_all():
    command = "run --gpus all -e CUDA_VISIBLE_DEVICES=1 {} image"

    assert environment(docker(command.format("")))["CUDA_VISIBLE_DEVICES"] == "1"
    assert (
        environment(docker(command.format("--privileged")))["CUDA_VISIBLE_DEVICES"] == "GPU-a,GPU-b"
    )


def test_an_amd_container_gets_one_render_node_and_numbers_that_hold_inside(monkeypatch):
    monkeypatch.setenv("ROCR_VISIBLE_DEVICES", "5")
    devices = "--device /dev/kfd --device /dev/dri --device /dev/infiniband"
    command = f"run {devices} -e ROCR_VISIBLE_DEVICES {{}} image"

    words = docker(command.format(""), AMD)

    assert set(values(words, "--device")) == {"/dev/kfd", "/dev/dri/renderD133", "/dev/infiniband"}
    assert environment(words)["ROCR_VISIBLE_DEVICES"] == "0"
    assert environment(docker(command.format("--privileged"), AMD))["ROCR_VISIBLE_DEVICES"] == "5"
    step = docker("exec -i -e ROCR_VISIBLE_DEVICES -e CI id sh -e step.sh", AMD)
    assert step == shlex.split("exec -i -e CI id sh -e step.sh")


def test_a_job_with_the_whole_machine_keeps_its_own_choice():
    words = docker("run --gpus device=3 -e NVIDIA_VISIBLE_DEVICES=3 image", has_all=True)

    assert values(words, "--gpus") == ["device=3"]
    assert (environment(words)["NVIDIA_VISIBLE_DEVICES"], LABEL in words) == ("3", True)


def test_a_network_gets_the_label():
    assert docker("network create --label x net") == [
        "network",
        "create",
        LABEL,
        "--label",
        "x",
        "net",
    ]


@pytest.mark.parametrize(
    "command",
    [
        "",
        "--version",
        "ps -a",
        "build -t run .",
        "network rm run",
        "compose run x",
        "volume create v",
    ],
)
def test_other_commands_pass_as_they_are(command):
    assert docker(command) == shlex.split(command)
