"""Loads one coordinator with thousands of simulated agents, over TLS on loopback."""

import argparse
import json
import re
import resource
import sqlite3
import subprocess
from contextlib import closing
from pathlib import Path

from harness.programs import ROOT, Row, scratch_database


def measure(agents: int, offered: int, seconds: int) -> Row:
    with scratch_database() as database:
        with database.serve("--require-token") as (server, address):
            arguments = [database.path, address, agents, offered, seconds]
            load = ROOT / "build" / "benchmarks" / "fleet_load"
            figures: Row = json.loads(subprocess.check_output([load, *map(str, arguments)]))
            status = Path(f"/proc/{server.pid}/status").read_text()
        figures |= {
            name: int(value) for name, value in re.findall(r"(VmHWM|Threads):\s*(\d+)", status)
        }
        # The coordinator was killed, so these are what it had made durable.
        with closing(sqlite3.connect(database.path)) as connection:
            (stored,) = connection.execute(
                "SELECT count(*) FROM results WHERE samples = 20"
            ).fetchone()
        if stored != figures["acknowledged"]:
            raise RuntimeError(
                f"{figures['acknowledged']} results were acknowledged, and {stored} stored"
            )
        return figures


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--agents", type=int, nargs="+", default=[500, 1000, 5000])
    parser.add_argument("--offered", type=int, default=2020, help="results a second")
    parser.add_argument("--seconds", type=int, default=20)
    parser.add_argument("--rounds", type=int, default=2)
    arguments = parser.parse_args()
    subprocess.run([ROOT / "scripts" / "build", "fleet_load"], check=True)
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))

    print(
        "agents  results/s  renewals/s  lease p50  lease p99  renew p99  report p99  "
        "memory  threads"
    )
    for _ in range(arguments.rounds):
        for agents in arguments.agents:
            run = measure(agents, arguments.offered, arguments.seconds)
            lease, renew, report = run["acquire"], run["renew"], run["report"]
            latencies = [lease["p50_s"], lease["p99_s"], renew["p99_s"], report["p99_s"]]
            print(
                f"{agents:6}  {report['per_second']:9.0f}  {renew['per_second']:10.0f}",
                *(f"{1000 * seconds:7.1f} ms" for seconds in latencies),
                f"{run['VmHWM'] * 1024 / 1e6:5.0f} MB  {run['Threads']:7}",
                flush=True,
            )


if __name__ == "__main__":
    main()
