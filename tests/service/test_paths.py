"""Path filters against real diffs. With no runner, a job that they select stays queued."""

from tests.service.pipelines import job, pipeline, states


async def test_r13_a_change_that_no_job_watches_passes_and_says_why(idle_repo):
    await idle_repo.configure(pipeline(job("test", gate="ci", paths="src/**")))

    pr = await idle_repo.open_pull_request({"README.md": "Prose\n"})

    check = await pr.check("success")
    assert check.title == "No job applies to this change"
    assert "No changed file matches its paths." in check.summary


async def test_r20_exclusions_add_up_and_reach_files_in_the_root(idle_repo):
    await idle_repo.configure(
        pipeline(
            job("negated", paths="['**', '!docs/**', '!**/*.md']"),
            job("ignoring", paths_ignore="[docs/**, '**/*.md']"),
        )
    )
    pr = await idle_repo.open_pull_request({"docs/a.png": "", "README.md": "Prose\n"})
    assert states(await pr.check("success")) == {"negated": "skipped", "ignoring": "skipped"}

    await pr.push({"src/k.cu": ""})

    assert states(await pr.check("queued")) == {"negated": "queued", "ignoring": "queued"}


async def test_r21_an_old_name_and_a_file_past_the_first_page_both_count(idle_repo):
    kernel = "__global__ void add() {}\n"
    await idle_repo.configure(
        pipeline(job("test", paths="kernels/**"), job("docs", paths="docs/**")),
        {"kernels/a.cu": kernel},
    )

    def one_match_after(count):
        others = [f"attic/{n}.txt" for n in range(count)] + ["tools/a.py", "tools/b.py"]
        return dict.fromkeys([*others, "kernels/b.cu"], "")

    renamed = {"kernels/a.cu": None, "attic/a.cu": kernel}
    # GitHub lists at most 300 files of a comparison.
    for files in (renamed, one_match_after(118), one_match_after(318)):
        pr = await idle_repo.open_pull_request(files)
        assert states(await pr.check()) == {"test": "queued", "docs": "skipped"}


async def test_a_selected_job_pulls_in_its_needs_and_the_bases_changes_select_nothing(idle_repo):
    await idle_repo.configure(
        pipeline(
            job("build", paths="src/**"),
            job("test", paths="tests/**", needs="build"),
            job("docs", paths="docs/**"),
        )
    )
    pr = await idle_repo.open_pull_request({"README.md": "Prose\n"})
    await idle_repo.push({"docs/a.md": ""})

    await pr.push({"tests/test_a.py": ""})

    assert states(await pr.check()) == {"build": "queued", "test": "waiting", "docs": "skipped"}


async def test_a_forced_push_has_no_known_diff_so_everything_runs(idle_repo):
    await idle_repo.configure(pipeline(job("test", paths="src/**"), top="on: push"))
    await idle_repo.push({"README.md": "One\n"})

    sha = await idle_repo.push({"README.md": "Another\n"}, start="main~1")

    assert states(await idle_repo.check(sha, name="flopgate (push)")) == {"test": "queued"}
