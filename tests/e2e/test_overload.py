"""Greedy and slow clients get no more than their share of a server."""

import re
import socket
import subprocess
import urllib.request
from contextlib import ExitStack
from pathlib import Path

import pytest
from conftest import wait_until

COUNTING = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n) "


def peak_bytes(process):
    return 1024 * int(
        re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{process.pid}/status").read_text())[1]
    )


def sql_children(ridgeline):
    def runs_sql(pid):
        try:
            return b"--run-sql" in Path(f"/proc/{pid}/cmdline").read_bytes()
        except OSError:
            return False

    return list(filter(runs_sql, ridgeline.processes()))


@pytest.mark.parametrize(
    ("sql", "timeout", "limit"),
    [
        (
            "SELECT ltrim(printf('%.*c', 80000, 'a'), printf('%.*c', 80000, 'b') || 'a')",
            "200ms",
            "took over 200ms",
        ),
        ("SELECT " + ", ".join(["zeroblob(2000000)"] * 200), "1m", "MiB"),
        (COUNTING + "SELECT zeroblob(100000) || i FROM n ORDER BY -i", "1m", "256 MiB of memory"),
        (COUNTING + "SELECT i FROM n", "200ms", "took over 200ms"),
    ],
    ids=["one slow call", "a wide row", "a large sort", "endless rows"],
)
def test_sql_ends_at_its_limit(ridgeline, sql, timeout, limit):
    server = ridgeline.serve("127.0.0.1:0", "--require-token")
    ridgeline.env["RIDGELINE_TOKEN"] = ridgeline.token("read").read_text()
    ended = ridgeline.run("coordinator", "query", "--sql", sql, "--timeout", timeout, status=1)
    assert limit in ended.stderr
    assert peak_bytes(server) < 200e6


def test_a_reader_that_pauses_holds_neither_the_log_nor_the_server(ridgeline):
    server = ridgeline.serve()
    sql = COUNTING + "SELECT i, zeroblob(1000), (SELECT count(*) FROM results) FROM n"
    paused = ("coordinator", "query", "--sql", sql, "--format", "csv", "--timeout")
    ridgeline.start(*paused, "1s").stdout.readline()
    ridgeline.rows("submit", ridgeline.sweep(), "--detach")
    wait_until(lambda: not sql_children(ridgeline))
    assert ridgeline.sql("PRAGMA wal_checkpoint(TRUNCATE)") == [(0, 0, 0)]

    ridgeline.start(*paused, "5m").stdout.readline()
    server.terminate()
    assert server.wait(20) == 0
    assert sql_children(ridgeline) == []


def test_slow_http_clients_starve_nobody(ridgeline):
    server = ridgeline.serve("127.0.0.1:0", "--http", "127.0.0.1:0")
    port = int(re.search(r"http://[\d.]+:(\d+)", server.log.read_text())[1])
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with ExitStack() as clients:
        # More than it keeps: some never finish asking, and some never read the page.
        for request in [b"GET / HT"] * 550 + [b"GET / HTTP/1.1\r\nHost: localhost\r\n\r\n"] * 100:
            clients.enter_context(socket.create_connection(("127.0.0.1", port))).sendall(request)
        for path in ("healthz", "metrics"):
            assert opener.open(f"http://127.0.0.1:{port}/{path}", timeout=8).status == 200
        assert peak_bytes(server) < 200e6
        server.terminate()
        assert server.wait(8) == 0


def test_raw_samples_come_from_one_snapshot(ridgeline):
    ridgeline.serve()
    ridgeline.agent("a")
    ridgeline.submit(batch_sizes=[1, 2, 3], measure={"warmup": 0, "runs": 2000})
    reader = ridgeline.start("coordinator", "query", "--raw-samples", "--format", "csv")
    reader.stdout.readline()  # The first result's samples are more than the pipe holds.
    with pytest.raises(subprocess.TimeoutExpired):
        reader.wait(0)
    ridgeline.run("coordinator", "delete", 1, "--yes")
    assert len(reader.stdout.readlines()) == 6000
    assert reader.wait(30) == 0
    assert ridgeline.rows("query") == []
