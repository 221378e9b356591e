"""The manifests on a real API server, and their containers' arguments as plain processes."""

import os
import shutil
import signal
import socket
import ssl
import urllib.request
from contextlib import ExitStack

import pytest
import yaml
from conftest import ROOT, wait_until
from tools import check_engine_ran, daemon, place_engine, require_own_network, run, succeeds

MANIFESTS = ROOT / "deploy/kubernetes"
FOLDERS = [MANIFESTS, MANIFESTS / "job"]


@pytest.fixture
def kubectl(tmp_path):
    """The start of a command."""
    require_own_network()
    key, token = tmp_path / "accounts.key", os.urandom(16).hex()
    run("openssl", "genrsa", "-out", key)
    (tmp_path / "tokens.csv").write_text(f"{token},admin,admin,system:masters\n")
    server = {
        "etcd-servers": "http://127.0.0.1:2379",
        "bind-address": "127.0.0.1",
        "advertise-address": "127.0.0.1",
        "endpoint-reconciler-type": "none",
        "cert-dir": tmp_path,
        "service-account-key-file": key,
        "service-account-signing-key-file": key,
        "service-account-issuer": "https://127.0.0.1",
        "service-cluster-ip-range": "10.0.0.0/24",
        "token-auth-file": tmp_path / "tokens.csv",
    }
    command = ["kubectl", "--kubeconfig=/dev/null", "--server=https://127.0.0.1:6443"]
    command += [f"--token={token}", f"--certificate-authority={tmp_path}/apiserver.crt"]
    command += [f"--cache-dir={tmp_path}/cache"]
    with ExitStack() as stack:
        stack.enter_context(daemon(tmp_path, "etcd", "--data-dir", tmp_path / "etcd"))
        flags = [f"--{name}={value}" for name, value in server.items()]
        stack.enter_context(daemon(tmp_path, "kube-apiserver", *flags))
        wait_until(lambda: succeeds(*command, "get", "--raw", "/readyz"), 120)
        yield command


def test_the_api_server_accepts_them(kubectl):
    # Warnings tell of pods that the namespace's security standard would refuse.
    apply = [*kubectl, "apply", "--validate=strict", "--warnings-as-errors"]
    for folder in FOLDERS:
        run(*apply, "-k", folder)
    assert run(*kubectl, "-n", "ridgeline", "get", "cm,sts,ds,job,svc", "-o", "name").split() == [
        "configmap/agent-engines",
        "statefulset.apps/coordinator",
        "daemonset.apps/agent-amd",
        "daemonset.apps/agent-cpu",
        "daemonset.apps/agent-nvidia",
        "job.batch/agent-job",
        "service/coordinator",
    ]
    job = run("kubectl", "kustomize", MANIFESTS / "job").replace("agent-job", "another")
    trial = [*apply, "--dry-run=server", "-f", "-"]
    assert succeeds(*trial, input=job.encode())
    for right, wrong in [("tolerations", "tolerance"), ("runAsNonRoot: true", "runAsNonRoot: no")]:
        assert not succeeds(*trial, input=job.replace(right, wrong).encode())


def start_container(ridgeline, container, node, *more):
    """Its volumes become folders under the node's, and the Service's name becomes loopback."""
    mounts = tuple(mount["mountPath"] for mount in container["volumeMounts"])

    def localized(word):
        word = word.replace("$(NODE_NAME)", node).replace("coordinator:7411", "127.0.0.1:7411")
        return f"{ridgeline.folder}/{node}{word}" if word.startswith(mounts) else word

    ridgeline.env |= {each["name"]: localized(each.get("value", node)) for each in container["env"]}
    return ridgeline.start(*map(localized, [*container["command"], *container["args"], *more]))


def test_their_arguments_run_a_sweep(ridgeline):
    require_own_network()
    containers = {
        item["metadata"]["name"]: item["spec"]["template"]["spec"]["containers"][0]
        for folder in FOLDERS
        for item in yaml.safe_load_all(run("kubectl", "kustomize", folder))
        if "template" in item.get("spec", {})
    }
    coordinator = containers.pop("coordinator")
    server = start_container(ridgeline, coordinator, "control")
    wait_until(lambda: "listening" in server.log.read_text())
    ports = {port["name"]: port["containerPort"] for port in coordinator["ports"]}
    for probe in ("startupProbe", "livenessProbe"):
        socket.create_connection(
            ("127.0.0.1", ports[coordinator[probe]["tcpSocket"]["port"]])
        ).close()
    get = coordinator["readinessProbe"]["httpGet"]
    url = f"{get['scheme'].lower()}://127.0.0.1:{ports[get['port']]}{get['path']}"
    as_kubelet = ssl._create_unverified_context()
    assert urllib.request.urlopen(url, context=as_kubelet).status == 200

    token = ridgeline.token("agent").read_text()
    for node in containers:
        (ridgeline.folder / node / "token").mkdir(parents=True)
        (ridgeline.folder / node / "token/token").write_text(token)
        engine = place_engine(ridgeline.folder / node / "engines")
    shutil.copy(MANIFESTS / "engines.yaml", ridgeline.folder / "agent-job/engines")
    client = ["--server", "127.0.0.1:7411", "--token-file", ridgeline.token("submit")]
    agents = {
        node: start_container(ridgeline, each, node, "--model-dir", "/engines")
        for node, each in containers.items()
    }
    sweep = ridgeline.sweep(devices={"min_count": 4, "wait_seconds": 120})
    rows = ridgeline.rows("submit", sweep, *client)
    assert sorted((row["agent"], row["status"]) for row in rows) == sorted(
        [(node, "ok") for node in agents] * 2
    )
    check_engine_ran(ridgeline.rows("submit", engine / "sweep.yaml", *client))
    assert agents.pop("agent-job").wait(90) == 0, "the Job frees its GPU"
    for child in (*agents.values(), server):
        assert child.poll() is None
        child.send_signal(signal.SIGTERM)
        assert child.wait(30) == 0
