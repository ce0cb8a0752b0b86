"""Stubs of the GPU vendors' tools, which the runner's child processes find in place of them."""

import json
import os
import shutil
from pathlib import Path

from bot.runner.gpus import amd, kfd

GIB = 2**30
IDS = ["GPU-aaaa", "GPU-bbbb", "GPU-cccc"]
IDLE_H100 = {
    "name": "NVIDIA H100 80GB HBM3",
    "capability": [9, 0],
    "mig": 0,
    "peers": [],
    "used": 2**20,
    "busy": 0,
    "errors": 0,
    "pids": [],
}


class Nvml:
    """Three idle H100s, until they are changed."""

    def __init__(self, folder, monkeypatch):
        folder.mkdir()
        shutil.copy(Path(__file__).with_name("stub_nvml.py"), folder / "pynvml.py")
        monkeypatch.setenv("PYTHONPATH", str(folder))
        self._file = folder / "nvml.json"
        self._state = {"init": None, "gpus": [{**IDLE_H100, "uuid": uuid} for uuid in IDS]}
        self.change_driver()

    def change(self, index, **facts):
        self._state["gpus"][index].update(facts)
        self.change_driver()

    def change_driver(self, **state):
        self._state.update(state)
        draft = self._file.with_suffix(".draft")
        draft.write_text(json.dumps(self._state))
        draft.replace(self._file)


class AmdMachine:
    """It has no tool, and its kernel lists no GPU, until they are added."""

    def __init__(self, folder, monkeypatch):
        self._folder = folder
        for name in ("bin", "dri"):
            (folder / name).mkdir(parents=True)
        monkeypatch.setenv("PATH", f"{folder / 'bin'}:{os.environ['PATH']}")
        monkeypatch.setattr(kfd, "SYSFS", folder / "sysfs")
        monkeypatch.setattr(kfd, "RENDER_NODES", folder / "dri")
        monkeypatch.setattr(kfd, "DEVICE", folder / "kfd")
        monkeypatch.setattr(amd, "POD_DEVICES", folder / "pod-devices")

    def install(self, tool, **answers):
        """What it prints, by its first argument; `otherwise` for any other."""
        for argument, text in answers.items():
            (self._folder / f"{tool}.{argument}").write_text(text)
        program, answer = self._folder / "bin" / tool, self._folder / tool
        program.write_text(f"#!/bin/sh\ncat {answer}.$1 2>/dev/null || cat {answer}.otherwise\n")
        program.chmod(0o755)

    def add_to_kernel(self, number, bus, linked_to=None):
        """A gfx90a, as node `number`, with the render node `renderD<127 + number>`."""
        node = kfd.SYSFS / f"topology/nodes/{number}"
        (node / "io_links/0").mkdir(parents=True)
        (node / "properties").write_text(
            f"simd_count 416\ngfx_target_version 90010\nlocation_id {bus << 8}\ndomain 0\n"
            f"drm_render_minor {127 + number}\nunique_id {number}\n"
        )
        link = f"type 11\nnode_to {linked_to}\n" if linked_to else "type 2\nnode_to 0\n"
        (node / "io_links/0/properties").write_text(link)
        (kfd.RENDER_NODES / f"renderD{127 + number}").touch()
        kfd.DEVICE.touch()
