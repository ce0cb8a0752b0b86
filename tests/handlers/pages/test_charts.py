"""The plot of changes and the history chart. The figures are made up."""

import random
import re
from html import unescape
from types import SimpleNamespace

import pytest
from yarl import URL

from bot.operations.history import History, MeasuringJob
from bot.render import render
from bot.results import CaseResult
from handlers.pages.assets import CONTENTS
from handlers.pages.attempts import TableView
from handlers.pages.axes import round_ticks, tick_labels
from handlers.pages.change_plot import ROWS, change_plot
from handlers.pages.charts import ChartSeries, Point, plot
from tests.handlers.pages.browser import look, open_tab

MARKUP = "<img src=x onerror=alert(1)>"


def case(name, change, verdict="unchanged", *, within=0.004, better="lower"):
    metric, unit = ("time", "us") if better == "lower" else ("math", "TFLOPS")
    figures = {"base": 100, "head": 100 * (1 + change), "change": change}
    interval = {"low": change - within, "high": change + within}
    return CaseResult(
        case=name, metric=metric, unit=unit, better=better, verdict=verdict, **figures, **interval
    )


def history(values, unit="s", better="lower", name="gemm/4096"):
    shas = (f"{random.Random(place).getrandbits(160):040x}" for place in range(len(values)))
    points = [
        Point(sha, f"/commit/{sha}", 1.79e9 + 40_000 * place, value)
        for place, (sha, value) in enumerate(zip(shas, values, strict=True))
    ]
    return ChartSeries(("H100",), name, "time", unit, better, points)


def levels(*lengths_and_levels):
    noise = random.Random(1)
    return [level * noise.gauss(1, 0.004) for n, level in lengths_and_levels for _ in range(n)]


@pytest.mark.parametrize(
    ("low", "high", "labels"),
    [
        (171, 199, ["170", "180", "190", "200"]),
        (0.1, 0.3, ["0.10", "0.15", "0.20", "0.25", "0.30"]),
        (1.9e9, 2.2e9, ["1.9G", "2.0G", "2.1G", "2.2G"]),
        (9_000, 21_000, ["5,000", "10,000", "15,000", "20,000", "25,000"]),
    ],
)
def test_an_axis_has_round_numbers(low, high, labels):
    assert tick_labels(round_ticks(low, high, 4)) == labels


def test_an_outlier_is_clipped_and_leaves_the_axis_to_the_others():
    cases = [case("a", 9, "regressed"), case("b", 0.05, "regressed"), case("c", 0, within=0.9)]

    drawn = change_plot(cases + [case("d", 0)] * 6)

    outlier, slower, noisy = drawn.panels["lower"][:3]
    assert [drawn.ticks[0], drawn.ticks[-1]] == [(0, "-6%"), (100, "+6%")]
    assert (outlier.is_clipped, outlier.arrows) == (True, [100])
    assert (slower.low, slower.x, slower.high, slower.arrows) == (88.33, 91.67, 95, [])
    assert (noisy.x, noisy.is_clipped, noisy.arrows) == (50, False, [0, 100])


def test_of_thousands_of_cases_the_worst_and_the_improved_are_plotted():
    slower = [case(f"slower {n}", 0.2 - n / 1e5, "regressed") for n in range(3000)]

    drawn = change_plot([*slower, case("faster", -0.1, "improved")])

    names = [row.case.case for row in drawn.panels["lower"]]
    assert (names[0], names[-1], len(names)) == ("slower 0", "faster", ROWS)
    assert len(drawn.left_out) == 3001 - ROWS


def test_there_is_no_plot_without_a_baseline():
    assert change_plot([CaseResult(case="a", metric="time", verdict="new", head=1)]) is None


@pytest.mark.parametrize(("better", "rise"), [("lower", "regressed"), ("higher", "improved")])
def test_every_lasting_step_is_marked_and_a_spike_is_not(better, rise):
    values = levels((10, 100), (6, 150), (14, 140), (1, 190), (14, 140), (2, 100))
    series = history(values, better=better)

    first, second = plot(series, full_size=True).steps

    assert (first.since, second.since) == (series.points[10], series.points[16])
    assert (first.verdict, first.change) == (rise, pytest.approx(0.5, abs=0.02))
    assert second.verdict != rise


@pytest.mark.parametrize("values", [[0], [0] * 6 + [3] * 3, [5e-7], [7, 7], [1e-29, 1e29]])
def test_any_history_stays_inside_its_chart(values):
    drawn = plot(history(values, unit=""), full_size=True)

    assert all(0 <= x <= 100 and 0 <= y <= 100 for x, y, _ in drawn.marks)
    assert len({label for _, label in drawn.ticks}) == len(drawn.ticks)


def test_a_step_for_the_worse_has_a_button_that_bisects_the_commits_at_it():
    series = history(levels((8, 1e-4), (8, 2e-4), (8, 1e-4)), name="gemm & norm")
    job = MeasuringJob(repository="acme/kernels", branch="main", job="kernels")
    page = History(jobs=[job], shown=job, series=[series])
    viewer = SimpleNamespace(login=None, unconfirmed=False, repositories={})
    frame = {"here": URL("/"), "root": "", "now": 0, "version": "", "return_to": "/"}
    values = {"page": page, "plot": plot, "full_size": True, "offers_sign_in": True}

    text = render("pages/history.html.j2", viewer=viewer, **frame, **values)

    [link] = [URL(unescape(each)) for each in re.findall(r'href="([^"]*)">Bisect', text)]
    good, bad = (point.sha for point in series.points[7:9])
    assert link.path == "/repos/acme/kernels/bisect"
    assert link.query == {"job": "kernels", "only": "gemm & norm", "good": good, "bad": bad}


async def show(tab, template, name, **values):
    viewer = SimpleNamespace(login=None, unconfirmed=False, repositories={})
    frame = {"here": URL("/"), "root": "", "now": 0, "version": "", "offers_sign_in": False}
    await tab.set_content(render(f"pages/{template}.html.j2", viewer=viewer, **frame, **values))
    await tab.add_style_tag(content=CONTENTS["style.css"].decode())
    assert await tab.locator("main img").count() == 0
    return await look(tab, name)


@pytest.mark.slow
async def test_the_charts_in_a_browser():
    cases = [
        case("softmax liger backward BT=8192", 3.1, "regressed", within=0.1),
        case("softmax liger forward BT=4096", 0.052, "regressed", within=0.008),
        case(f"cutlass_tensorop_s1688gemm_256x128_16x3 {MARKUP}", -0.04, "improved"),
        case("gemm m=4096", -0.07, "regressed", better="higher"),
        case("gemm m=64", 0.02, "inconclusive", within=0.3, better="higher"),
        *(case(f"softmax torch full BT={2**n}", (n - 11) / 900) for n in range(8, 14)),
    ]
    causes = {cases[0].case: ["`_softmax_bwd`: 32 → 168 registers", f"`{MARKUP}` is new"]}
    said = {"note": "2 cases ran in separate rounds.", "causes": causes, "interleaved": True}
    table = TableView(
        baseline="main", sha="a" * 40, unavailable=None, rounds=3, cases=cases, **said
    )
    run = dict.fromkeys(["repository", "subject", "subject_url", "id", "sha", "commit_url"], "x")
    absent = "reused runner queued_at started_at files benchmarks log actions_url"
    attempt = {"job": "kernels", "number": 1, "gpus": []} | dict.fromkeys(absent.split())
    page = {"run": run, "attempt": attempt, "tables": [table]}
    job = MeasuringJob(repository="acme/kernels", branch="main", job="kernels")
    series = [
        history(levels((18, 176e-6), (20, 196e-6), (8, 161e-6), (14, 169e-6)), name=MARKUP),
        history(levels((25, 640)), "TFLOPS", "higher"),
    ]
    past = {"page": History(jobs=[job], shown=job, series=series), "plot": plot}

    async with open_tab() as tab:
        text = await show(tab, "benchmarks", "changes", page=page, change_plot=change_plot)
        assert "3 pairs of processes that took turns" in text
        assert all(words in text for words in (said["note"], "_softmax_bwd: 32 → 168 registers"))
        sides = await tab.locator(".axis text[y='12']").all_text_contents()
        assert sides == ["← better", "worse →", "← worse", "better →"]

        await show(tab, "history", "charts", full_size=False, **past)
        text = await show(tab, "history", "chart", full_size=True, **past)
        assert await tab.locator(".step").count() == text.count("since") == 3
        assert {"µs", "180", "2026-09-21"} <= set(await tab.locator("text").all_text_contents())
