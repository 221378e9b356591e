"""Finds the errors of `predict --device` on published runs of devices that it has not seen."""

import subprocess

from harness.programs import ROOT


def main() -> None:
    subprocess.run([ROOT / "scripts" / "build", "cards"], check=True)
    subprocess.run([ROOT / "build" / "benchmarks" / "cards"], check=True)


if __name__ == "__main__":
    main()
