"""Runs files of examples/experiments, by name or all, and prints what they show."""

import subprocess
import sys

from harness.programs import ROOT, describe, scratch_database, this_cpu

FOLDER = ROOT / "examples/experiments"

print(describe(this_cpu()), flush=True)
for name in sys.argv[1:] or sorted(file.stem for file in FOLDER.glob("*.yaml")):
    with scratch_database() as database:
        if subprocess.call(database.command("submit", str(FOLDER / f"{name}.yaml"))) == 0:
            subprocess.check_call(database.command("explain", "--experiments"))
