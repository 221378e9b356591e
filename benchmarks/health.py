"""Counts `health`'s false alarms on this machine, and times its judging of a large fleet."""

import argparse
import math
import subprocess
import time
from statistics import median, stdev

from harness.programs import ROOT, describe, scratch_database, this_cpu


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=20)
    runs = parser.parse_args().runs
    subprocess.run([ROOT / "scripts" / "build", "health_fleet"], check=True)
    print(describe(this_cpu()), flush=True)
    subprocess.run([ROOT / "build" / "benchmarks" / "health_fleet"], check=True)
    with scratch_database() as database:
        seconds, alarms = [], 0
        for _ in range(runs):
            start = time.monotonic()
            rows = database.rows("health")
            seconds.append(time.monotonic() - start)
            alarms += any(
                row["state"] == "warn" and row["check"] in ("bandwidth", "compute") for row in rows
            )
        print(f"{alarms} of {runs} runs warn of a speed")
        print(f"Each takes {median(seconds):.1f} s, and at most {max(seconds):.1f}")
        readings = database.rows(
            "query", "--sql", "SELECT flops_per_second, bytes_per_second FROM health_readings"
        )
    for column in readings[0]:
        rates = [row[column] for row in readings]
        print(
            f"{column} scatters by {stdev(map(math.log, rates)):.1%}:",
            *(f"{rate / 1e9:.3g}" for rate in rates),
        )


if __name__ == "__main__":
    main()
