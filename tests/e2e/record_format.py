"""Records a database and a spool of today's format, and what they hold, in tests/data/formats.

After adding a migration: .env/tools/bin/pytest tests/e2e/record_format.py
"""

import json
import shutil

from conftest import ENDLESS, wait_until
from test_recovery import SLOW, spooled
from test_stored_formats import FORMATS, contents


def test_record(ridgeline):
    def submit(*flags, status=0, **keys):
        return ridgeline.rows("submit", ridgeline.sweep(**keys).name, *flags, status=status)

    server = ridgeline.serve()
    agent = ridgeline.agent("a", "--label", "rack=1")
    submit(name="profiled", phases=["forward", "decode"], new_tokens=2, batch_sizes=1, profile=True)
    submit(name="mixed", precisions=["int8", "tf32"], batch_sizes=1)
    submit(name="endless", measure=ENDLESS, timeout_seconds=1, batch_sizes=1, status=1)
    (ridgeline.folder / "matmul.yaml").write_text("{workload: matmul, measure: {runs: 6}}")
    ridgeline.rows("submit", "matmul.yaml")
    ridgeline.run("coordinator", "token", "create", "--role", "agent", "--agent", "a")

    leases = agent.log.read_text().count("2 cases of tiny")
    submit("--detach", name="spooled", measure=SLOW)
    wait_until(lambda: agent.log.read_text().count("2 cases of tiny") > leases)
    server.kill()
    wait_until(lambda: len(spooled(ridgeline)) == 2)
    agent.kill()

    folder = FORMATS / str(ridgeline.sql("PRAGMA user_version")[0][0])
    state = ridgeline.folder / "state/ridgeline/agents/a"
    shutil.copytree(state / "spool", folder / "agent/spool")  # It refuses to replace a record.
    shutil.copy(state / "instance-id", folder / "agent")
    ridgeline.sql(f"VACUUM INTO '{folder}/results.db'")
    del ridgeline.env["RIDGELINE_SERVER"]
    held = contents(ridgeline)

    ridgeline.serve()
    ridgeline.agent("a")
    wait_until(lambda: not spooled(ridgeline))
    held["spooled"] = ridgeline.rows("query", "--sweep", "spooled", "--raw-samples")
    (folder / "contents.json").write_text(json.dumps(held) + "\n")
