"""A real Slurm of one's own, on loopback: two nodes on this machine, with files for GPUs."""

import os
import shlex
import shutil
import signal
import stat
import subprocess
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from secrets import token_bytes
from tempfile import TemporaryDirectory

from tests.support.services import START_SECONDS, Service, ServiceError, free_ports

NODES = "node1", "node2"
GPUS = 2
"""On each node."""

_CONFIGURATION = """\
ClusterName=test
SlurmctldHost=localhost(127.0.0.1)
SlurmctldPort={ports[0]}
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
SlurmUser=root
AuthInfo=socket={folder}/munge.socket
StateSaveLocation={folder}/state
SlurmdSpoolDir={folder}/%n/spool
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdPidFile={folder}/%n/slurmd.pid
PlugStackConfig={folder}/plugstack.conf
MailProg=/bin/true
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
SelectType=select/cons_tres
SelectTypeParameters=CR_Core
SlurmdParameters=config_overrides
SchedulerParameters=sched_interval=1,batch_sched_delay=0,sched_min_interval=0,bf_interval=1
PreemptType=preempt/partition_prio
PreemptMode=CANCEL
KillWait=5
MessageTimeout=3
GresTypes=gpu
NodeName=node1 NodeAddr=127.0.0.1 NodeHostname=localhost CPUs=4 \
  Port={ports[1]} Gres=gpu:fake:2 Features=nvlink
NodeName=node2 NodeAddr=127.0.0.1 NodeHostname=localhost CPUs=4 \
  Port={ports[2]} Gres=gpu:fake:2
PartitionName=gpu Nodes=ALL Default=YES MaxTime=2:00:00
PartitionName=graceful Nodes=ALL GraceTime=60
PartitionName=urgent Nodes=ALL PriorityTier=2 PreemptMode=OFF
"""


def can_run_slurm() -> bool:
    return os.geteuid() == 0 and all(map(shutil.which, ("slurmctld", "slurmd", "munged")))


@dataclass
class Slurm:
    folder: Path
    controller: Service

    flags = "--slurm", "gpu"
    """For `flopgate runner`."""

    @property
    def environment(self) -> dict[str, str]:
        return _environment(self.folder)

    def unfinished(self) -> dict[str, str]:
        """The state of each job, by id."""
        return dict(line.split() for line in self.run("squeue", "-ho", "%i %T").splitlines())

    def pause(self) -> None:
        """New jobs stay pending."""
        self.run("scontrol", "update", "PartitionName=gpu", "State=DOWN")

    def resume(self) -> None:
        self.run("scontrol", "update", "PartitionName=gpu", "State=UP")

    def preempt(self) -> None:
        """By a short job that outranks all others, and needs every node."""
        urgent = "--partition=urgent", "--exclusive", f"--nodes={len(NODES)}", "--output=/dev/null"
        self.run("sbatch", *urgent, "--wrap=true")

    def run_bare_job(self) -> None:
        self.run("sbatch", "--wait", "--gres=gpu:1", "--output=/dev/null", "--wrap=true")

    def shown(self) -> str:
        """All that its users can read of the unfinished jobs."""
        scripts = (("scontrol", "write", "batch_script", job, "-") for job in self.unfinished())
        return self.run("scontrol", "show", "jobs") + "".join(self.run(*each) for each in scripts)

    def run(self, *command: str) -> str:
        env = os.environ | self.environment
        return subprocess.run(command, env=env, capture_output=True, text=True, check=True).stdout

    def empty(self) -> None:
        self.run("scancel", "--user=root")
        deadline = time.monotonic() + START_SECONDS
        while left := self.unfinished():
            if time.monotonic() > deadline:
                raise ServiceError(f"Slurm's jobs do not end: {left}")
            time.sleep(0.05)


@contextmanager
def slurm() -> Iterator[Slurm]:
    if not can_run_slurm():
        raise ServiceError("It takes root, and Debian's slurmctld, slurmd and munge.")
    with TemporaryDirectory(prefix="slurm-") as name, ExitStack() as services:
        folder = Path(name)
        _configure(folder)
        files = {"socket": "socket", "key-file": "key", "pid-file": "pid", "seed-file": "seed"}
        munged = ["munged", "--foreground", "--force"]
        munged += [f"--{option}={folder}/munge.{file}" for option, file in files.items()]
        socket = folder / "munge.socket"
        services.enter_context(Service(munged, folder, "", socket.exists).running())
        controller = _daemon(folder, ["slurmctld", "-D"], "all", "gpu")
        cluster = Slurm(folder, services.enter_context(controller.running()))
        for node in NODES:
            slurmd = _daemon(folder, ["slurmd", "-D", "-N", node], "idle", node)
            services.enter_context(slurmd.running())
        try:
            yield cluster
        finally:
            cluster.empty()


def _configure(folder: Path) -> None:
    (folder / "munge.key").touch(0o600)
    (folder / "munge.key").write_bytes(token_bytes(128))
    (folder / "slurm.conf").write_text(_CONFIGURATION.format(folder=folder, ports=free_ports(3)))
    lines = []
    for node in NODES:
        (folder / node / "spool").mkdir(parents=True)
        for index in range(GPUS):
            os.mknod(folder / node / f"gpu{index}", stat.S_IFCHR, Path(os.devnull).stat().st_rdev)
        lines.append(f"NodeName={node} Name=gpu Type=fake File={folder}/{node}/gpu[0-{GPUS - 1}]\n")
    (folder / "gres.conf").write_text("".join(lines))


def _environment(folder: Path) -> dict[str, str]:
    return {"SLURM_CONF": str(folder / "slurm.conf")}


def _daemon(folder: Path, command: list[str], states: str, shows: str) -> Service:
    """It listens on the address of its host's name, so it gets a name of its own."""
    env = os.environ | _environment(folder)

    def is_ready() -> bool:
        listing = ["sinfo", "-Nh", "--responding", f"--states={states}"]
        return shows in subprocess.run(listing, env=env, capture_output=True, text=True).stdout

    script = f"hostname localhost && exec {shlex.join(command)}"
    argv = ["unshare", "--uts", "sh", "-c", script]
    return Service(argv, folder, "", is_ready, {"env": env}, signal.SIGTERM)
