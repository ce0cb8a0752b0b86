"""`python benchmarks/record.py FILE`: records an unchanged 40-case PyTorch suite, for `replay`.

It needs a GPU, PyTorch and nothing of Flopgate. The parent only gives orders; each observation
comes from a fresh process.
"""

import argparse
import csv
import importlib
import itertools
import random
import subprocess
import sys
import time
from collections import deque
from collections.abc import Callable, Iterator
from pathlib import Path
from statistics import median
from typing import Any

ROWS = ("32x4096", "1024x8192", "4096x8192", "32768x2048")
GEMMS = (
    "16x4096x4096",
    "128x8192x8192",
    "512x512x512",
    "1x14336x4096",
    "1024x7168x2048",
    "2048x2048x2048",
    "4096x4096x4096",
    "8192x8192x8192",
)
SUITE = {
    "gemm": ("events", GEMMS),
    "attention": ("events", ("1x512", "32x128", "4x2048", "1x8192")),
    "softmax": ("events", ROWS),
    "layernorm": ("events", ROWS),
    "topk": ("events", ROWS),
    "transpose": ("events", ROWS),
    "rmsnorm": ("graph", ROWS),
    "silu_mul": ("graph", ROWS),
    "encoder_layer": ("wall", ("1x1", "8x128", "32x512")),
    "host_to_device": ("wall", ("32",)),
}
TIMERS = {f"{name}/{size}": timer for name, (timer, sizes) in SUITE.items() for size in sizes}
RUN_SECONDS = 0.025
TURN_SECONDS = 0.002
TURNS = 6
PASSES = 2
STARTED_AHEAD = 3
HOLD_CYCLES_PER_SECOND = 4e9
"""Twice the GPU's clock, so that a hold outlasts the launches that it waits for."""

Call = Callable[[], object]


def build(torch: Any, case: str) -> Call:
    name, size = case.split("/")
    shape = [int(each) for each in size.split("x")]
    functional = torch.nn.functional

    def tensor(*sizes: int) -> Any:
        return torch.randn(*sizes, device="cuda", dtype=torch.bfloat16)

    if name == "gemm":
        left, right = tensor(shape[0], shape[2]), tensor(shape[2], shape[1])
        return lambda: left @ right
    if name == "attention":
        query = tensor(shape[0], 16, shape[1], 128)
        return lambda: functional.scaled_dot_product_attention(query, query, query, is_causal=True)
    if name == "encoder_layer":
        layer = torch.nn.TransformerEncoderLayer(
            1024, 16, 4096, batch_first=True, device="cuda", dtype=torch.bfloat16
        ).eval()
        tokens = tensor(*shape, 1024)
        return lambda: layer(tokens)
    if name == "host_to_device":
        pinned = torch.empty(shape[0] << 20, dtype=torch.uint8, pin_memory=True)
        return lambda: pinned.to("cuda", non_blocking=True)
    rows, weight = tensor(*shape), tensor(shape[1])
    calls: dict[str, Call] = {
        "softmax": lambda: rows.softmax(-1),
        "layernorm": lambda: functional.layer_norm(rows, shape[1:], weight),
        "topk": lambda: rows.topk(8),
        "transpose": lambda: rows.t().contiguous(),
        "rmsnorm": lambda: functional.rms_norm(rows, shape[1:], weight),
        "silu_mul": lambda: functional.silu(rows) * rows,
    }
    return calls[name]


class Timed:
    """A case that is warm, and ready to be timed."""

    def __init__(self, torch: Any, case: str) -> None:
        self.cuda, self.wall = torch.cuda, TIMERS[case] == "wall"
        self.call = self.inputs = build(torch, case)
        self.call()
        if TIMERS[case] == "graph":
            graph = self.cuda.CUDAGraph()
            with self.cuda.graph(graph):
                self.call()
            self.call = graph.replay
        self.flush = torch.empty(64 << 20, dtype=torch.uint8, device="cuda")
        self.seconds = min(self._by_wall() for _ in range(3))

    def burst(self, seconds: float, *, queued: bool) -> float:
        """The median of some calls, in microseconds."""
        count = max(round(seconds / (self.seconds + 5e-5)), 3)
        if self.wall and not queued:
            return median(self._by_wall() for _ in range(count)) * 1e6
        events = [[self.cuda.Event(enable_timing=True) for _ in range(2)] for _ in range(count)]
        if queued:
            launch = min(self.seconds, 5e-4) + 5e-5
            self.cuda._sleep(int(count * launch * HOLD_CYCLES_PER_SECOND))
        for start, end in events:
            self.flush.zero_()
            start.record()
            self.call()
            end.record()
        self.cuda.synchronize()
        return float(median(start.elapsed_time(end) for start, end in events)) * 1e3

    def _by_wall(self) -> float:
        self.cuda.synchronize()
        began = time.perf_counter()
        self.call()
        self.cuda.synchronize()
        return time.perf_counter() - began


def obey() -> None:
    torch = importlib.import_module("torch")
    torch.set_grad_enabled(False)
    kept = []
    for line in sys.stdin:
        order, _, case = line.strip().partition(" ")
        answer = 0.0
        if order == "prepare":
            timed = Timed(torch, case)
        elif order == "shift":  # Where tensors land changes their speed.
            torch.cuda.empty_cache()
            kept.append(torch.empty(random.randrange(1, 99) << 21, device="cuda"))
        else:
            turn = order == "turn"
            answer = timed.burst(TURN_SECONDS if turn else RUN_SECONDS, queued=turn)
        sys.stdout.write(f"{answer:.3f}\n")
        sys.stdout.flush()


class Process:
    def __init__(self) -> None:
        self.child = subprocess.Popen(
            [sys.executable, __file__], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
        )

    def send(self, order: str) -> None:
        assert self.child.stdin
        self.child.stdin.write(order + "\n")
        self.child.stdin.flush()

    def answer(self) -> float:
        assert self.child.stdout
        return float(self.child.stdout.readline())

    def ask(self, order: str) -> float:
        self.send(order)
        return self.answer()


def fresh_processes(count: int) -> Iterator[list[Process]]:
    """The next ones import PyTorch meanwhile, which saves time and does not touch the GPU."""
    waiting = deque([Process() for _ in range(count)] for _ in range(STARTED_AHEAD))
    try:
        while True:
            waiting.append([Process() for _ in range(count)])
            yield waiting[0]
            for each in waiting.popleft():
                each.child.communicate()
    finally:
        for each in itertools.chain(*waiting):
            each.child.communicate()


def alone(processes: list[Process]) -> Iterator[list[object]]:
    for case, timer in TIMERS.items():
        processes[0].ask(f"prepare {case}")
        yield [case, timer, processes[0].ask("run")]


def in_lockstep(processes: list[Process]) -> Iterator[list[object]]:
    def ask_both(order: str) -> None:
        for each in processes:
            each.send(order)
        for each in processes:
            each.answer()

    for number in range(PASSES):
        ask_both("shift")
        for case in TIMERS:
            ask_both(f"prepare {case}")
            turns: list[list[float]] = [[], []]
            for turn in range(TURNS):
                for side in (turn % 2, 1 - turn % 2):
                    turns[side].append(processes[side].ask("turn"))
            for name, times in zip("ab", turns, strict=True):
                yield [number, case, "queued", name, " ".join(map(str, times))]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", type=Path)
    parser.add_argument("--seconds", type=float, default=300)
    parser.add_argument("--lockstep", action="store_true", help="Pairs that take turns.")
    options = parser.parse_args()
    header = (
        "pair,pass,case,timer,side,turns_us" if options.lockstep else "run,case,timer,median_us"
    )
    observe = in_lockstep if options.lockstep else alone
    end = time.monotonic() + options.seconds
    with options.file.open("w", buffering=1) as stream:
        writer = csv.writer(stream, lineterminator="\n")
        writer.writerow(header.split(","))
        for number, processes in enumerate(fresh_processes(2 if options.lockstep else 1)):
            writer.writerows([[number, *row] for row in observe(processes)])
            if time.monotonic() > end:
                break


if __name__ == "__main__":
    main() if sys.argv[1:] else obey()
