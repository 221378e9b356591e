"""Tokens, backups, monitoring and other tools, as an administrator uses them."""

import json
import re
import ssl
import subprocess
import urllib.error
import urllib.request


def fetch(url, headers=None, context=None):
    opener = urllib.request.build_opener(
        urllib.request.ProxyHandler({}), urllib.request.HTTPSHandler(context=context)
    )
    try:
        with opener.open(urllib.request.Request(url, headers=headers or {})) as response:
            return response.status, response.read().decode()
    except urllib.error.HTTPError as error:
        return error.code, error.read().decode()


def url_of(server):
    return re.search(r"https?://[\d.:]+", server.log.read_text())[0]


def test_a_secured_fleet_from_tokens_to_revocation(ridgeline):
    agent_token = ridgeline.token("agent", "--agent", "a")
    server = ridgeline.serve(
        "127.0.0.1:0", "--require-token", "--http", "127.0.0.1:0", "--log-format", "json"
    )
    read = ridgeline.token("read", "--note", "grafana")
    assert "RIDGELINE_TOKEN" in ridgeline.run("coordinator", "status", status=1).stderr
    assert (
        "alone"
        in ridgeline.run(
            "agent", "run", "--name", "b", "--token-file", agent_token, status=1
        ).stderr
    )
    agent = ridgeline.agent("a", "--token-file", agent_token)

    ridgeline.env["RIDGELINE_TOKEN"] = read.read_text()
    assert (
        "--role submit"
        in ridgeline.run("coordinator", "submit", ridgeline.sweep(), status=1).stderr
    )
    ridgeline.env["RIDGELINE_TOKEN"] = ridgeline.token("submit").read_text()
    assert [row["status"] for row in ridgeline.submit()] == ["ok", "ok"]

    tls = ssl.create_default_context(cafile=f"{ridgeline.database}.tls/authority.pem")
    url = url_of(server)
    assert fetch(f"{url}/healthz", context=tls) == (200, "ok\n")
    for token, code in [("", 401), (agent_token.read_text(), 403), (read.read_text(), 200)]:
        status, text = fetch(f"{url}/metrics", {"Authorization": f"Bearer {token.strip()}"}, tls)
        assert status == code
    assert "\nridgeline_results_total 2\n" in text and "\nridgeline_agents_connected 1\n" in text

    ridgeline.run("coordinator", "token", "revoke", 1)
    assert agent.wait(30) == 1 and "revoked" in agent.log.read_text()
    tokens = ridgeline.rows("token", "list")
    assert [(row["role"], bool(row["revoked_at"])) for row in tokens] == [
        ("agent", True),
        ("read", False),
        ("submit", False),
    ]
    assert any(json.loads(line).get("agent") == "a" for line in server.log.read_text().splitlines())
    logs = "".join(child.log.read_text() for child in ridgeline.children)
    assert not any(
        file.read_text().split(".")[1] in logs for file in ridgeline.folder.glob("*.token")
    )


def test_grpcurl_lists_the_services_and_submits(ridgeline):
    ridgeline.serve("127.0.0.1:0", "--require-token")
    token = ridgeline.token("submit").read_text().strip()

    def grpcurl(*arguments, request=()):
        trust = [
            "-cacert",
            f"{ridgeline.database}.tls/authority.pem",
            "-H",
            f"authorization: Bearer {token}",
        ]
        command = ["grpcurl", *trust, *request, ridgeline.env["RIDGELINE_SERVER"], *arguments]
        return subprocess.check_output(command, text=True)

    assert {"ridgeline.v1.AgentService", "ridgeline.v1.ClientService"} <= set(
        grpcurl("list").split()
    )
    assert "rpc AcquireLease" in grpcurl("describe", "ridgeline.v1.AgentService")
    request = json.dumps({"file_name": "probe.yaml", "file_text": ridgeline.sweep().read_text()})
    answer = json.loads(grpcurl("ridgeline.v1.ClientService/SubmitSweep", request=["-d", request]))
    assert answer["status"]["name"] == "probe"


def test_open_http_answers_only_under_a_loopback_name(ridgeline):
    url = url_of(ridgeline.serve("127.0.0.1:0", "--http", "127.0.0.1:0"))
    assert fetch(f"{url}/metrics")[0] == 200
    assert fetch(f"{url}/metrics", {"Host": "rebound.example"})[0] == 403
    taken = (
        "serve",
        "--db",
        "other.db",
        "--listen",
        "127.0.0.1:0",
        "--http",
        url.removeprefix("http://"),
    )
    assert "--http" in ridgeline.run("coordinator", *taken, status=1).stderr


def test_backup_while_serving_and_delete_after_asking(ridgeline):
    ridgeline.serve()
    ridgeline.agent("a")
    rows = ridgeline.submit()
    ridgeline.run("coordinator", "backup", "served.db")
    ridgeline.run("coordinator", "backup", "direct.db", "--db", ridgeline.database)
    assert "exists" in ridgeline.run("coordinator", "backup", ridgeline.database, status=2).stderr

    for answer in ("", "n\n"):
        assert (
            "2 results"
            in ridgeline.run("coordinator", "delete", "sweep", stdin=answer, status=1).stderr
        )
    assert ridgeline.rows("query") == rows
    ridgeline.run("coordinator", "delete", "sweep", stdin="y\n")
    assert ridgeline.rows("query") == ridgeline.rows("status") == []
    assert (
        ridgeline.rows("query", "--db", "served.db")
        == ridgeline.rows("query", "--db", "direct.db")
        == rows
    )
    ridgeline.run("coordinator", "delete", 1, "--yes", "--db", "served.db")
    assert ridgeline.rows("query", "--db", "served.db") == []
