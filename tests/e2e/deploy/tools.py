"""What the checks of `scripts/check-deploy` share."""

import shutil
import subprocess
from contextlib import contextmanager
from pathlib import Path

from conftest import DATA, ROOT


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


def place_engine(folder):
    """Puts there engines.yaml, its engine, and sweep.yaml with its model."""
    shutil.copytree(Path(__file__).with_name("engines"), folder)
    shutil.copytree(DATA / "tiny-gpt2", folder / "tiny-gpt2")
    return folder


def check_engine_ran(rows):
    assert {(row["engine"], row["status"], row["latency_s"]) for row in rows} == {
        ("shell", "ok", 0.25)
    }


def package(*arguments):
    return Path(run(ROOT / "scripts/package", *arguments).splitlines()[-1])
