"""The build's check of what each folder includes."""

import re
import subprocess

import pytest
from conftest import BIN, ROOT

RULES = (BIN.parent / "build.ninja").read_text()


@pytest.mark.parametrize("folder", ["agent", "common", "coordinator/cli", "measure"])
def test_an_include_of_a_runner_stops_the_build(tmp_path, folder):
    allowed = re.search(rf'-DFOLDER={folder} "-DALLOWED=(.*?)"', RULES)[1]
    options = {"ROOT": tmp_path, "FOLDER": folder, "ALLOWED": allowed, "STAMP": tmp_path / "done"}
    check = [
        "cmake",
        *(f"-D{k}={v}" for k, v in options.items()),
        "-P",
        ROOT / "cmake/Layers.cmake",
    ]
    (tmp_path / folder).mkdir(parents=True)
    for header, passes in (("model/a.h", True), ("runner/sdk/a.h", False)):
        (tmp_path / header).parent.mkdir(parents=True)
        (tmp_path / header).touch()
        (tmp_path / folder / "b.cc").write_text(f'#include "{header}"\n')
        done = subprocess.run(check, capture_output=True, text=True, check=False)
        assert (done.returncode == 0) == passes, done.stderr
