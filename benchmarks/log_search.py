"""`python -m benchmarks.log_search`: searching a log of the largest size, against `grep`."""

import asyncio
import random
import subprocess
import time
import tracemalloc
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import click

from bot.protocol import MAX_LOG_BYTES
from bot.store.blobs.folder import FolderBlobs
from handlers.pages.log_search import search

LAST_LINE = b"RuntimeError: illegal memory access in test_gemm_fp4, loss NaN at 0x7f3a\n"
TEXTS = ("illegal memory access", "test_gemm_fp4", "NaN", "0x7f3a", "not in the log")
ROUNDS = 9
TARGET = 3


@click.command()
def main() -> None:
    """Print the median times, and exit 1 if a search takes over 3 times as long as `grep`.

    Each text is in the last line or in none, so both read the whole log.
    """
    with TemporaryDirectory() as folder:
        raise SystemExit(asyncio.run(_measure(Path(folder))) > TARGET)


async def _measure(folder: Path) -> float:
    blobs, ratios = FolderBlobs(folder), list[float]()
    await _write_log(blobs)
    [file] = folder.rglob("*.log")

    async def seconds_of_search(text: str, match_case: bool = False) -> float:
        started = time.perf_counter()
        matches, _ = await search(blobs.read_log("a", 0, MAX_LOG_BYTES), text, match_case)
        assert len(matches) == (text.encode() in LAST_LINE)
        return time.perf_counter() - started

    click.echo("| text | any case | `grep -iF` | ratio | its case | `grep -F` | ratio |")
    click.echo("|" + "---|" * 7)
    for text in TEXTS:
        cells = [f"`{text}`"]
        for match_case, flags in ((False, "-iF"), (True, "-F")):
            rounds = [
                (await seconds_of_search(text, match_case), _grep(flags, text, file))
                for _ in range(ROUNDS)
            ]
            own, grep = map(median, zip(*rounds, strict=True))
            ratios.append(own / grep)
            cells += [f"{1000 * own:.0f} ms", f"{1000 * grep:.0f} ms", f"{own / grep:.1f}"]
        click.echo(f"| {' | '.join(cells)} |")

    searching, pause = asyncio.create_task(seconds_of_search(TEXTS[0])), 0.0
    while not searching.done():
        started = time.perf_counter()
        await asyncio.sleep(0.001)
        pause = max(pause, time.perf_counter() - started - 0.001)
    tracemalloc.start()
    await seconds_of_search(TEXTS[0])
    peak = tracemalloc.get_traced_memory()[1] / 2**20
    click.echo(f"\nPeak memory {peak:.1f} MiB. Longest wait of other work {1000 * pause:.0f} ms.")
    return max(ratios)


async def _write_log(blobs: FolderBlobs) -> None:
    """Made-up output of `pytest -v`, in colour."""
    chance, kernels = random.Random(0), ("gemm", "norm", "attention", "softmax")
    lines = "".join(
        f"tests/kernels/test_{chance.choice(kernels)}.py::test_matches_reference"
        f"[{chance.randrange(8192)}-fp{chance.choice((8, 16, 32))}] \x1b[32mPASSED\x1b[0m\n"
        for _ in range(20_000)
    ).encode()
    size, end = 0, MAX_LOG_BYTES - len(LAST_LINE)
    while size < end:
        size = await blobs.append_log("a", size, lines[: end - size])
    await blobs.append_log("a", size, LAST_LINE)


def _grep(flags: str, text: str, file: Path) -> float:
    started = time.perf_counter()
    subprocess.run(["grep", flags, text, file], capture_output=True, check=False)
    return time.perf_counter() - started


if __name__ == "__main__":
    main()
