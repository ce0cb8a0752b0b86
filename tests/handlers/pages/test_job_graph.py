from bot.model import JobState, JobSummary
from handlers.pages.job_graph import job_graph


def leg(key, needs="", state="passed", counted=True):
    fields = {"reason": "", "counted": counted, "measured": False, "needs": needs.split()}
    return JobSummary(name=key.replace("\t", " "), key=key, state=JobState(state), **fields)


def test_a_job_stands_after_its_needs_with_the_worst_of_its_legs():
    graph = job_graph(
        [
            leg("publish", "build test removed", "blocked"),
            leg("test\t1", "build"),
            leg("test\t2", "build", "failed"),
            leg("build"),
            leg("build\t\tbaseline", state="failed", counted=False),
            leg("alone"),
        ]
    )

    assert {node.name: (node.column, node.row, node.state) for node in graph.nodes} == {
        "build": (0, 0, "passed"),
        "alone": (0, 1, "passed"),
        "test": (1, 0, "failed"),
        "publish": (2, 0, "blocked"),
    }
    assert {(a.name, b.name) for a, b in graph.edges} == {("build", "test"), ("test", "publish")}
