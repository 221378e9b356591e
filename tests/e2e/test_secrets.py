"""Keys and results stay with their owner."""

import json
import os
import re
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest
from conftest import BIN, DATA, ENDLESS, running_stand_in, stand_in, wait_until
from test_engines import LLAMA

GENERATE = {"phases": "generate", "new_tokens": 2, "batch_sizes": 1}
NOBODY = 65534


def all_that_is_shown(ridgeline):
    ridgeline.run("coordinator", "report", "--output", "report.html")
    ridgeline.run("coordinator", "export", "--output", "all.export")
    ridgeline.run("coordinator", "import", "all.export", "--db", "other.db")
    files = [*ridgeline.database.parent.glob("*.db*"), *ridgeline.folder.glob("*.log")]
    files += [*ridgeline.folder.glob("other.db*"), ridgeline.folder / "report.html"]
    shown = ridgeline.run("coordinator", "query", "--format", "csv").stdout.encode()
    return shown + b"".join(file.read_bytes() for file in files if file.is_file())


def test_only_a_declared_key_is_sent_and_none_is_stored(ridgeline):
    ridgeline.env["OPENAI_API_KEY"] = "MADEUP-in-shell"
    logs = {name: ridgeline.folder / name for name in ("keyless", "keyed")}
    echoing = {
        name: running_stand_in(ridgeline, "--fault", "echo-key", "--requests", log)
        for name, log in logs.items()
    }
    echoing["keyed"] |= {"env": {"OPENAI_API_KEY": "MADEUP-in-env"}, "record": ["OPENAI_API_KEY"]}
    rows = ridgeline.submit_with(echoing, status=1, models="their/model", **GENERATE)
    assert "wrong key: Bearer [hidden]" in str(rows)
    sent = {name: {json.loads(x)["key"] for x in log.open()} for name, log in logs.items()}
    assert sent == {"keyless": {None}, "keyed": {"Bearer MADEUP-in-env"}}

    record = ridgeline.folder / "record.json"
    flags = ("--record", record, "--threads", "{threads}", "--api-key", "MADEUP-in-command")
    started = {"a": stand_in(*flags)}
    started["b"] = LLAMA | {"args": ["--api-key", "MADEUP-in-args", "--hf-token", "MADEUP-too"]}
    rows = ridgeline.submit_with(started, models=str(DATA / "tiny-gpt2"), threads=1, **GENERATE)
    assert json.loads(rows[1]["engine_declaration"])["args"][:2] == ["--api-key", "[hidden]"]
    assert "OPENAI_API_KEY" not in json.loads(record.read_text())["variables"]
    assert b"MADEUP" not in all_that_is_shown(ridgeline)


def test_keys_that_a_release_stored_are_masked(ridgeline):
    ridgeline.database.parent.mkdir(parents=True)
    shutil.copy(DATA / "formats/7/results.db", ridgeline.database)
    declared = json.dumps({"kind": "llama.cpp", "args": ["--api-key", "MADEUP-1", "--mlock"]})
    for table in ("places", "result_rows"):
        ridgeline.sql(f"UPDATE {table} SET engine_declaration = '{declared}'")
    ridgeline.sql("UPDATE result_rows SET error = 'MADEUP-1 is not Bearer MADEUP-2'")
    ridgeline.sql("UPDATE samples SET error = 'wrong: Bearer MADEUP-3' WHERE round = 0")
    row = ridgeline.rows("query")[0]
    assert json.loads(row["engine_declaration"])["args"] == ["--api-key", "[hidden]", "--mlock"]
    assert row["error"] == "[hidden] is not Bearer [hidden]"
    assert b"MADEUP" not in all_that_is_shown(ridgeline)


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can act as another user")
def test_another_user_of_the_machine_needs_a_token(ridgeline):
    ridgeline.submit(batch_sizes=1)
    server = ridgeline.serve("localhost:0", "--http", "127.0.0.1:0")
    page = re.search(r"http://\S+", server.log.read_text())[0]
    port = ridgeline.env["RIDGELINE_SERVER"].split(":")[1]
    token = ridgeline.token("read").read_text().strip()

    def as_stranger(*command, **variables):
        # It keeps the right to read files, since the checkout may lie in a private folder.
        other = ["setpriv", f"--reuid={NOBODY}", "--inh-caps=+dac_override"]
        other += ["--ambient-caps=+dac_override", *map(str, command)]
        return subprocess.run(other, env=ridgeline.env | variables, capture_output=True, text=True)

    for host in ("localhost", "127.0.0.1"):
        refused = as_stranger(
            BIN / "coordinator", "delete", 1, "--yes", "--server", f"{host}:{port}"
        )
        assert refused.returncode != 0 and "needs a token" in refused.stderr
    assert len(ridgeline.rows("query")) == 1
    assert "tiny" in as_stranger(BIN / "coordinator", "query", RIDGELINE_TOKEN=token).stdout

    curl = ("curl", "--noproxy", "*", "--silent", "--output", "/dev/null", "-w", "%{http_code}")
    codes = [as_stranger(*curl, page + path).stdout for path in ("/", "/metrics", "/healthz")]
    assert codes == ["401", "401", "200"]
    assert as_stranger(*curl, "--user", f"me:{token}", page + "/results.json").stdout == "200"


def test_an_embedded_submit_listens_only_in_a_private_folder(ridgeline):
    with tempfile.TemporaryDirectory() as parent:
        ridgeline.env["TMPDIR"] = parent
        submit = ridgeline.start("coordinator", "submit", ridgeline.sweep(measure=ENDLESS))
        (socket,) = wait_until(lambda: list(Path(parent).glob("*/socket")))
        assert socket.parent.stat().st_mode & 0o077 == 0
        submit.terminate()
        submit.wait(30)
