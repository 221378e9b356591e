"""A sweep through the batch script, on a real Slurm of one node."""

import json
import os
import socket
from contextlib import ExitStack

import pytest
from conftest import BIN, ROOT, wait_until
from tools import (
    check_engine_ran,
    daemon,
    place_engine,
    require,
    require_own_network,
    run,
    succeeds,
)

SETTINGS = """
ClusterName=check
SlurmctldHost={host}(127.0.0.1)
SlurmUser=root
AuthInfo=socket={folder}/munge.socket
StateSaveLocation={folder}/slurmctld
SlurmdSpoolDir={folder}/slurmd
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdPidFile={folder}/slurmd.pid
ProctrackType=proctrack/linuxproc
TaskPlugin=task/affinity
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SlurmdParameters=config_overrides
MpiDefault=none
NodeName=node1 NodeHostname={host} NodeAddr=127.0.0.1 CPUs={cpus}
PartitionName=all Nodes=node1 Default=YES State=UP
"""


@pytest.fixture
def slurm(ridgeline):
    """Runs one of Slurm's commands."""
    require(["munged", "slurmctld", "slurmd", "sbatch"], "slurmctld slurmd slurm-client munge")
    require_own_network()
    folder, host = ridgeline.folder, socket.gethostname().split(".")[0]
    (folder / "slurm.conf").write_text(
        SETTINGS.format(host=host, folder=folder, cpus=os.cpu_count())
    )
    (folder / "munge.key").touch(0o600)
    (folder / "munge.key").write_bytes(os.urandom(64))
    env = ridgeline.env | {"SLURM_CONF": str(folder / "slurm.conf")}
    env["PATH"] = f"{BIN}:{env['PATH']}"
    files = [f"--{kind}-file={folder}/munge.{kind}" for kind in ("key", "pid", "seed")]
    with ExitStack() as stack:
        munge = ["munged", "-F", "--force", f"--socket={folder}/munge.socket", *files]
        stack.enter_context(daemon(folder, *munge))
        wait_until((folder / "munge.socket").exists)
        bare = {"SLURM_CONF": env["SLURM_CONF"], "PATH": env["PATH"]}
        stack.enter_context(daemon(folder, "slurmctld", "-D", env=bare))
        stack.enter_context(daemon(folder, "slurmd", "-D", "-N", "node1", env=bare))
        wait_until(lambda: succeeds("sinfo", env=env) and "idle" in run("sinfo", env=env))
        yield lambda *command: run(*command, env=env, cwd=folder, timeout=600)
        succeeds("scontrol", "shutdown", env=env)


def test_a_sweep_waits_for_the_allocation_and_uses_only_its_core(ridgeline, slurm):
    ridgeline.serve("127.0.0.1:0", "--require-token")
    ridgeline.env["RIDGELINE_TOKEN"] = ridgeline.token("submit").read_text().strip()
    flags = ["--server", ridgeline.env["RIDGELINE_SERVER"], "--idle-seconds", 2]
    flags += ["--token-file", ridgeline.token("agent")]
    engine = place_engine(ridgeline.folder / "engine")
    flags += ["--engines", engine / "engines.yaml", "--model-dir", engine]
    sweep = ridgeline.sweep(devices={"min_count": 1, "wait_seconds": 300})
    for job in ("1", "2"):
        submit = ridgeline.start("coordinator", "submit", sweep, "--format", "json")
        slurm("sbatch", "--wait", "--cpus-per-task", 1, ROOT / "deploy/slurm/agents.sbatch", *flags)
        rows = json.loads(submit.communicate(timeout=60)[0])
        assert [(row["status"], row["threads"]) for row in rows] == [("ok", 1)] * 2
        assert {row["device_id"] for row in rows} == {"node1/cpu:cpu"}
        assert json.loads(rows[0]["labels"]) == {"slurm_job": job}
        assert "JobState=COMPLETED" in slurm("scontrol", "show", "job", job)
    submit = ridgeline.start("coordinator", "submit", engine / "sweep.yaml", "--format", "json")
    slurm("sbatch", "--wait", ROOT / "deploy/slurm/agents.sbatch", *flags)
    check_engine_ran(json.loads(submit.communicate(timeout=60)[0]))
