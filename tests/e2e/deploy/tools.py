"""What the checks of `scripts/check-deploy` share."""

import shutil
import subprocess
from contextlib import contextmanager
from pathlib import Path

from conftest import ROOT


def run(*command, **options):
    """Returns stdout. The command must succeed."""
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout[-3000:] + done.stderr[-3000:]
    return done.stdout


def succeeds(*command, **options):
    return subprocess.run(list(map(str, command)), capture_output=True, **options).returncode == 0


def require(programs, packages):
    missing = [program for program in programs if not shutil.which(program)]
    assert not missing, f"{missing} are missing; run `apt-get install {packages}`"


def require_own_network():
    assert "127.0.0.2" in run("ip", "addr"), "run this through scripts/check-deploy"


@contextmanager
def daemon(folder, *command, **options):
    """Its output goes to a log in `folder`."""
    with (folder / f"{command[0]}.out").open("w") as log:
        child = subprocess.Popen(list(map(str, command)), stdout=log, stderr=log, **options)
    try:
        yield
    finally:
        child.kill()
        child.wait()


def package(*arguments):
    return Path(run(ROOT / "scripts/package", *arguments).splitlines()[-1])
