"""Fetching models, from a stand-in for the Hub on loopback."""

import hashlib
import shutil
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from conftest import DATA
from seeded_gguf import contents_of, write_gguf

COMMIT = "c0ffee" * 6 + "abcd"
WEIGHTS = "model.safetensors"


def checksum(name, content):
    if name == WEIGHTS:
        return hashlib.sha256(content).hexdigest()
    return hashlib.sha1(b"blob %d\0" % len(content) + content).hexdigest()


class Handler(BaseHTTPRequestHandler):
    """Like the Hub, it sends the weights by a redirect to another host."""

    def answer(self, status, headers=(), body=b"", sent=None):
        self.send_response(status)
        for name, value in {**dict(headers), "Content-Length": len(body)}.items():
            self.send_header(name, str(value))
        self.end_headers()
        if self.command == "GET":
            with suppress(ConnectionError):
                self.server.hub.sent_bytes += self.wfile.write(body[:sent])

    def send_part(self, content, headers=(), sent=None):
        if not self.headers["Range"]:
            return self.answer(200, headers, content, sent)
        start, end = self.headers["Range"].removeprefix("bytes=").split("-")
        start, end = int(start), int(end or len(content) - 1)
        span = {"Content-Range": f"bytes {start}-{end}/{len(content)}"}
        return self.answer(206, dict(headers) | span, content[start : end + 1], sent)

    def do_GET(self):
        hub, name = self.server.hub, self.path.rsplit("/", 1)[1]
        hub.requests.append((self.server is hub.storage, dict(self.headers)))
        if self.server is hub.mirror:
            return self.answer(308, {"Location": hub.url(hub.front) + self.path})
        if self.server is hub.storage:
            return self.send_weights(hub, hub.faults.pop(0) if hub.faults else None)
        if hub.limits:
            return self.answer(429, hub.limits.pop(0))
        if hub.token and self.headers["Authorization"] != f"Bearer {hub.token}":
            return self.answer(401)
        if not self.path.startswith("/acme/tiny/resolve/") or name not in hub.files:
            return self.answer(404)
        etag = f'"{checksum(name, hub.files[name])}"'
        if name != WEIGHTS:
            return self.send_part(hub.files[name], {"X-Repo-Commit": COMMIT, "ETag": etag})
        location = f"http://127.0.0.1:{hub.storage.server_port}/{name}"
        facts = {"X-Repo-Commit": COMMIT, "X-Linked-ETag": etag}
        facts["X-Linked-Size"] = hub.sizes.get(name, len(hub.files[name]))
        return self.answer(302, facts | {"Location": location})

    do_HEAD = do_GET

    def send_weights(self, hub, fault):
        content = hub.files[WEIGHTS]
        if fault == "busy":
            return self.answer(503)
        if fault == "corrupt":
            return self.answer(200, body=content[:-1] + b"?")
        if fault == "endless":
            content *= 300
        return self.send_part(content, sent=10_000 if fault == "cut" else None)

    def log_message(self, *_):
        pass


class Hub:
    def __init__(self):
        self.files = {file.name: file.read_bytes() for file in (DATA / "tiny-gpt2").iterdir()}
        self.faults, self.limits, self.requests, self.token = [], [], [], None
        self.sizes = {}  # That it claims.
        self.sent_bytes = 0
        self.servers = [ThreadingHTTPServer(("127.0.0.1", 0), Handler) for _ in range(3)]
        self.front, self.storage, self.mirror = self.servers
        for server in self.servers:
            server.hub = self
            threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()

    def url(self, server):
        return f"http://127.0.0.1:{server.server_port}"

    def storage_requests(self):
        return [headers for to_storage, headers in self.requests if to_storage]


@pytest.fixture
def hub(ridgeline):
    hub = Hub()
    del ridgeline.env["HF_HUB_OFFLINE"]
    ridgeline.env["HF_ENDPOINT"] = f"http://127.0.0.1:{hub.front.server_port}/"
    ridgeline.env["HF_HOME"] = str(ridgeline.folder / "hf")
    ridgeline.env["no_proxy"] = "127.0.0.1"
    hub.cache = ridgeline.folder / "hf" / "hub" / "models--acme--tiny"
    yield hub
    for server in hub.servers:
        server.shutdown()


def generate(ridgeline, status=0, model="acme/tiny"):
    return ridgeline.run("agent", "generate", "--model", model, "--prompt", "The", status=status)


def test_fills_the_standard_cache_and_then_needs_no_network(ridgeline, hub):
    text = generate(ridgeline).stdout
    assert (hub.cache / "refs" / "main").read_text() == COMMIT
    for name, content in hub.files.items():
        link = hub.cache / "snapshots" / COMMIT / name
        assert str(link.readlink()) == f"../../blobs/{checksum(name, content)}"
        assert link.read_bytes() == content
    hub.requests.clear()
    assert generate(ridgeline).stdout == text
    assert hub.requests == []


def test_retries_and_resumes_for_as_long_as_it_gets_further(ridgeline, hub):
    hub.faults = ["busy"] + ["cut"] * 5
    generate(ridgeline)
    ranges = [headers.get("Range") for headers in hub.storage_requests()]
    assert ranges == [None, None, *(f"bytes={n}0000-" for n in range(1, 6))]


def test_waits_as_long_as_the_hub_asks_within_reason(ridgeline, hub):
    hub.limits = [{"RateLimit": '"resolvers";r=0;t=7200'}]
    assert "asks for a wait of 2 h" in generate(ridgeline, status=1).stderr
    hub.limits = [{"Retry-After": 1}, {"RateLimit": '"resolvers";r=0;t=1'}] * 3
    generate(ridgeline)
    assert hub.limits == []


@pytest.mark.parametrize("faults", [["endless"], ["cut", "endless"]])
def test_takes_no_more_than_the_declared_size(ridgeline, hub, faults):
    hub.faults = list(faults)
    assert "more than the size that it declares" in generate(ridgeline, status=1).stderr
    assert len(list((hub.cache / "blobs").iterdir())) == 1


def test_follows_a_mirror_that_redirects_everything(ridgeline, hub):
    ridgeline.env["HF_ENDPOINT"] = hub.url(hub.mirror)
    generate(ridgeline)
    assert (hub.cache / "snapshots" / COMMIT / WEIGHTS).read_bytes() == hub.files[WEIGHTS]


def test_reads_a_cache_whose_blobs_link_on_to_xet_files(ridgeline, hub):
    text = generate(ridgeline).stdout
    blob = hub.cache / "blobs" / checksum(WEIGHTS, hub.files[WEIGHTS])
    shared = hub.cache.parent / "blobs" / "ab" / ("ab" * 32)
    shared.parent.mkdir(parents=True)
    blob.symlink_to(blob.rename(shared))
    assert generate(ridgeline).stdout == text


def test_honours_the_hub_clients_other_variables(ridgeline, hub):
    hub.token = "hf_secret"
    (ridgeline.folder / "secret").write_text("hf_secret\n")
    ridgeline.env |= {"HF_TOKEN_PATH": "secret", "HUGGINGFACE_HUB_CACHE": "elsewhere"}
    generate(ridgeline)
    assert (ridgeline.folder / "elsewhere" / hub.cache.name / "refs" / "main").exists()


def test_keeps_nothing_with_a_wrong_checksum(ridgeline, hub):
    hub.faults = ["corrupt"] * 4
    assert "does not match its checksum" in generate(ridgeline, status=1).stderr
    assert [blob.stat().st_size for blob in (hub.cache / "blobs").iterdir()] == [
        len(hub.files["config.json"])
    ]


def test_notices_a_cache_that_has_rotted(ridgeline, hub):
    generate(ridgeline)
    (hub.cache / "snapshots" / COMMIT / WEIGHTS).write_bytes(hub.files[WEIGHTS][:-1] + b"?")
    assert "does not match its checksum; delete it" in generate(ridgeline, status=1).stderr


def test_gives_the_token_to_the_hub_alone(ridgeline, hub):
    hub.token = "hf_secret"
    assert "HF_TOKEN" in generate(ridgeline, status=1).stderr
    ridgeline.env["HF_TOKEN"] = hub.token
    assert hub.token not in generate(ridgeline).stderr
    assert ["Authorization" in headers for headers in hub.storage_requests()] == [False]


def test_offline_asks_nothing(ridgeline, hub):
    ridgeline.env["HF_HUB_OFFLINE"] = "1"
    assert "HF_HUB_OFFLINE" in generate(ridgeline, status=1).stderr
    assert hub.requests == []


def test_never_fetches_a_pickle_or_another_model(ridgeline, hub):
    hub.files["pytorch_model.bin"] = hub.files.pop(WEIGHTS)
    assert "pickles are never loaded" in generate(ridgeline, status=1).stderr
    problem = generate(ridgeline, status=1, model="gpt2-medium").stderr
    assert "404" in problem and "weights: random" in problem


def test_random_weights_fetch_only_the_config(ridgeline, hub):
    assert ridgeline.submit(models="acme/tiny", weights="random")[0]["weights"] == "random"
    assert [file.name for file in (hub.cache / "snapshots" / COMMIT).iterdir()] == ["config.json"]


def test_fetches_every_part_of_a_gguf_file_from_a_folder_of_a_repository(ridgeline, hub):
    keys, tensors = contents_of("qwen2")
    for index in range(2):
        name = f"m-0000{index + 1}-of-00002.gguf"
        part = dict(list(tensors.items())[index::2])
        split = {"split.no": index, "split.count": 2}
        hub.files[name] = write_gguf(ridgeline.folder / name, keys | split, part).read_bytes()
    local = generate(ridgeline, model="m-00001-of-00002.gguf").stdout
    assert generate(ridgeline, model="acme/tiny:F32/m-00001-of-00002.gguf").stdout == local
    ridgeline.env["HF_HUB_OFFLINE"] = "1"
    assert generate(ridgeline, model="acme/tiny:F32/m-00002-of-00002.gguf").stdout == local
    assert "no file" in generate(ridgeline, status=1, model="acme/tiny:../m.gguf").stderr


def test_starts_no_download_that_would_pass_the_disks_reserve(ridgeline, hub):
    hub.sizes = {WEIGHTS: shutil.disk_usage(ridgeline.folder).free - 10**9}
    assert "above its reserve" in generate(ridgeline, status=1).stderr.replace("\n", " ")
    assert hub.storage_requests() == []
