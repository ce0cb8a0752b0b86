"""Times each kernel on the GPU, and prints the results in github-action-benchmark's format."""

import json
import os
from functools import partial
from pathlib import Path

import torch
from kernels import matmul, rms_norm, softmax
from triton.testing import do_bench

# Each takes over 100 µs. A shorter one would time the CPU's launches rather than the kernel.
CASES = {
    "matmul/3584": (matmul, [(3584, 3584)] * 2),
    "matmul/4096": (matmul, [(4096, 4096)] * 2),
    "softmax/65536x2048": (softmax, [(65536, 2048)]),
    "softmax/16384x8192": (softmax, [(16384, 8192)]),
    "rms_norm/65536x2048": (rms_norm, [(65536, 2048)]),
    "rms_norm/16384x8192": (rms_norm, [(16384, 8192)]),
}

# In later rounds Flopgate names the cases that are still in doubt.
in_doubt = os.environ.get("FLOPGATE_CASES_FILE")
results = []
for name in Path(in_doubt).read_text().splitlines() if in_doubt else CASES:
    kernel, shapes = CASES[name]
    torch.manual_seed(0)
    inputs = [torch.randn(shape, device="cuda", dtype=torch.float16) for shape in shapes]
    milliseconds = do_bench(partial(kernel, *inputs), return_mode="median")
    results.append({"name": name, "unit": "us", "value": 1000 * milliseconds})
print(json.dumps(results))
