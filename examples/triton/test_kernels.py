import pytest
import torch
from kernels import matmul, rms_norm, softmax

RAGGED_AND_WHOLE = [(65, 130), (256, 1024)]


def noise(*shape):
    return torch.randn(
        shape, device="cuda", generator=torch.Generator("cuda").manual_seed(0)
    ).half()


def assert_close(actual, expected):
    torch.testing.assert_close(actual.float(), expected, rtol=2e-3, atol=2e-3)


@pytest.mark.parametrize(("rows", "depth"), RAGGED_AND_WHOLE)
def test_matmul(rows, depth):
    left, right = noise(rows, depth), noise(depth, 200)
    assert_close(matmul(left, right), left.float() @ right.float())


@pytest.mark.parametrize("shape", RAGGED_AND_WHOLE)
def test_softmax(shape):
    source = noise(*shape)
    assert_close(softmax(source), source.float().softmax(-1))


@pytest.mark.parametrize("shape", RAGGED_AND_WHOLE)
def test_rms_norm(shape):
    source = noise(*shape)
    assert_close(rms_norm(source), torch.rms_norm(source.float(), shape[-1:], eps=1e-6))
