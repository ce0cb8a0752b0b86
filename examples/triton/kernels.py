"""Three Triton kernels. Each takes contiguous CUDA tensors."""

import torch
import triton
import triton.language as tl

MATMUL_STAGES = 4


@triton.jit
def _matmul(left, right, out, rows, columns, depth, tile: tl.constexpr, step: tl.constexpr):
    row = tl.program_id(1) * tile + tl.arange(0, tile)[:, None]
    column = tl.program_id(0) * tile + tl.arange(0, tile)[None, :]
    total = tl.zeros((tile, tile), tl.float32)
    for start in range(0, depth, step):
        inner = start + tl.arange(0, step)
        a = tl.load(left + row * depth + inner[None, :], (row < rows) & (inner[None, :] < depth), 0)
        b_mask = (inner[:, None] < depth) & (column < columns)
        total = tl.dot(a, tl.load(right + inner[:, None] * columns + column, b_mask, 0), total)
    tl.store(out + row * columns + column, total, (row < rows) & (column < columns))


def matmul(left: torch.Tensor, right: torch.Tensor) -> torch.Tensor:
    (rows, depth), columns = left.shape, right.shape[1]
    out = left.new_empty(rows, columns)
    grid = (triton.cdiv(columns, 128), triton.cdiv(rows, 128))
    _matmul[grid](
        left, right, out, rows, columns, depth, 128, 64, num_warps=8, num_stages=MATMUL_STAGES
    )
    return out


@triton.jit
def _softmax(source, out, width, block: tl.constexpr):
    column = tl.arange(0, block)
    at = tl.program_id(0) * width + column
    values = tl.load(source + at, column < width, float("-inf")).to(tl.float32)
    weights = tl.exp(values - tl.max(values))
    tl.store(out + at, weights / tl.sum(weights), column < width)


def softmax(source: torch.Tensor) -> torch.Tensor:
    out, (rows, width) = torch.empty_like(source), source.shape
    _softmax[(rows,)](source, out, width, triton.next_power_of_2(width), num_warps=8)
    return out


@triton.jit
def _rms_norm(source, out, rows, width, block: tl.constexpr):
    column = tl.arange(0, block)
    at = (tl.program_id(0) % rows) * width + column
    values = tl.load(source + at, column < width, 0).to(tl.float32)
    scale = tl.rsqrt(tl.sum(values * values) / width + 1e-6)
    tl.store(out + at, values * scale, column < width)


def rms_norm(source: torch.Tensor) -> torch.Tensor:
    out, (rows, width) = torch.empty_like(source), source.shape
    programs = rows
    _rms_norm[(programs,)](source, out, rows, width, triton.next_power_of_2(width), num_warps=8)
    return out
