"""Each fact is in one place, as docs/architecture.md has it."""

import re

from conftest import ROOT

FOLDERS = ["agent", "common", "coordinator", "engines", "measure", "model", "runner", "storage"]


def files_with(pattern):
    """Of the C++ outside platform/ and the importers."""
    files = [file for folder in FOLDERS for file in (ROOT / folder).rglob("*.[ch]*")]
    return {
        str(file.relative_to(ROOT))
        for file in files
        if file.suffix in (".cc", ".h")
        and file.parent.name != "import"
        and re.search(pattern, file.read_text())
    }


def test_only_the_platform_names_the_kernels_folders():
    assert files_with(r"(?<![\w<])/(proc|sys)\b") == set()


def test_the_serve_phase_is_known_by_its_traits():
    assert files_with(r"\bkServe\b") == {"measure/phase.h", "runner/sdk/phases.cc"}


def test_columns_go_by_their_constants():
    # A single word, such as "model", means other things too, as these do in a sweep or a protocol.
    names = re.findall(r'\("(\w+_\w+)",', (ROOT / "measure/columns.h").read_text())
    found = files_with('"(' + "|".join(names) + ')"')
    readers = {file for file in found if file.startswith(("coordinator", "storage"))}
    assert len(names) > 50 and not readers
