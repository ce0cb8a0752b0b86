"""Who prepares which job, and how uploads hold back benchmarks."""

from dataclasses import replace

from bot.fleet.hosts import Allocation
from bot.fleet.scheduler import PREPARING_HOSTS, plan, plan_preparations
from bot.model.resources import Priority
from bot.pipeline.spec import SERVES_ACTIONS
from tests.fleet.builders import host, waiting

BENCHMARK = Allocation(("0",), 0, 600, quiet=True)


def busy(name, seconds=600, preparing=(), **offered):
    full = host(name, 1, [(1, seconds)], **{"prepares": 2} | offered)
    return replace(full, preparing=preparing)


def prepared(hosts, *queue):
    chosen = plan_preparations(hosts, queue, plan(hosts, queue, 0), 0)
    return {name: jobs for name, jobs in chosen.items() if jobs}


def started(hosts, *queue):
    return {placement.job.id: placement.host for placement in plan(hosts, queue, 0)}


def test_a_host_prepares_the_first_jobs_that_it_could_run():
    queue = [waiting("large", 2), waiting("a", 1), waiting("b", 1)]
    queue += [waiting("urgent", 1, priority=Priority.LABELLED)]
    hosts = [busy("box", preparing=["a", "b"]), busy("old", prepares=0)]
    hosts += [busy("drained", preparing=["a"], unavailable="is drained")]

    assert prepared(hosts, *queue) == {"box": ["urgent", "a"]}


def test_the_hosts_that_have_room_first_prepare_a_job_and_none_gives_it_up_to_another():
    hosts = [busy(f"host-{n}", 900 - n) for n in range(PREPARING_HOSTS + 2)]
    names = [each.name for each in hosts]
    assert list(prepared(hosts, waiting("job", 1))) == names[2:]

    hosts[0] = busy("host-0", 900, preparing=["job"])
    assert list(prepared(hosts, waiting("job", 1))) == [names[0], *names[3:]]


def test_a_job_that_is_about_to_start_is_kept_only_where_it_starts():
    hosts = [replace(host("free", 1, prepares=1), preparing=["a"]), busy("full", preparing=["a"])]

    assert prepared(hosts, waiting("a", 1), waiting("b", 1)) == {"free": ["a", "b"], "full": ["b"]}


def test_no_actions_job_is_prepared_and_nothing_new_beside_a_benchmark():
    served = waiting("served", 1, capabilities=(SERVES_ACTIONS,))
    assert prepared([busy("box", capabilities=[SERVES_ACTIONS])], served) == {}

    measuring = replace(busy("box", preparing=["a"]), allocations=[BENCHMARK])
    assert prepared([measuring], waiting("a", 1), waiting("b", 1)) == {"box": ["a"]}


def test_a_benchmark_goes_elsewhere_or_lets_the_uploads_run_out():
    uploading = replace(host("uploading"), uploading=True)
    benchmark, later = waiting("benchmark", 1, benchmark=True), waiting("later", 1, 1)

    assert started([uploading], later) == {"later": "uploading"}
    assert started([uploading, host("other")], benchmark) == {"benchmark": "other"}
    assert started([uploading], benchmark, later) == {}
    assert started([uploading], waiting("alone", 1, exclusive=True)) == {}


def test_uploads_that_wait_for_one_benchmark_do_not_empty_the_host_for_the_next():
    measuring = replace(host("box"), allocations=[BENCHMARK], uploading=True)
    queue = waiting("benchmark", 1, benchmark=True), waiting("later", 1, 9000)

    assert started([measuring], *queue) == {"later": "box"}
