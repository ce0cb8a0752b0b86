import pytest

from bot.runner.gpus import discover

DRIVER = """
class NVMLError_LibraryNotFound(Exception): ...
class NVMLError_DriverNotLoaded(Exception): ...
def nvmlInit(): {init}
def nvmlDeviceGetCount(): return 3
def nvmlDeviceGetHandleByIndex(index): return "abc"[index]
def nvmlDeviceGetUUID(device): return "GPU-" + device * 4
def nvmlDeviceGetName(device): return "NVIDIA H100 80GB HBM3"
"""


@pytest.fixture
def driver(tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    return lambda init="pass": (tmp_path / "pynvml.py").write_text(DRIVER.format(init=init))


@pytest.mark.parametrize(
    ("visible", "ids"),
    [
        (None, ["GPU-aaaa", "GPU-bbbb", "GPU-cccc"]),
        ("2, GPU-a", ["GPU-cccc", "GPU-aaaa"]),
        ("1,-1,0", ["GPU-bbbb"]),
        ("", []),
    ],
)
def test_the_visible_gpus_are_offered_by_uuid(driver, monkeypatch, visible, ids):
    driver()
    if visible is not None:
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)

    assert [(gpu.id, gpu.name) for gpu in discover()] == [(n, "NVIDIA H100 80GB HBM3") for n in ids]


@pytest.mark.parametrize(
    "init", ["raise NVMLError_LibraryNotFound", "1 / 0", "__import__('signal').pause()"]
)
def test_a_missing_broken_or_hanging_driver_offers_none(driver, monkeypatch, init):
    driver(init)
    monkeypatch.setattr("bot.runner.gpus.PROBE_SECONDS", 0.3)

    assert discover() == []
