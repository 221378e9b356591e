"""Starts real servers on free loopback ports, as their owners would."""

import json
import socket
import subprocess
import urllib.request
from contextlib import suppress

from conftest import ROOT, wait_until

TOOLS = ROOT / ".env/build"
ENGINES = ROOT / ".env/engines"
# A seeded model's answers are seldom UTF-8, which llama-server demands of a chat.
ONLY_LETTERS = ("--grammar", "root ::= [a-z]+")


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as spare:
        return spare.getsockname()[1]


def ask(url, body=None):
    """None if there is no good answer."""
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    headers = {"Content-Type": "application/json"}
    with suppress(OSError):
        request = urllib.request.Request(url, body and json.dumps(body).encode(), headers)
        return json.load(opener.open(request))


def running_llama(ridgeline, file, *flags, **keys):
    """Gives its declaration."""
    port = free_port()
    command = [TOOLS / "bin/llama-server", "-m", file, "--port", port, "-t", 1, *flags]
    ridgeline.children.append(subprocess.Popen(map(str, command), stderr=subprocess.DEVNULL))
    url = f"http://127.0.0.1:{port}/v1"
    wait_until(lambda: ask(url + "/models"))
    usual = {"kind": "openai", "url": url, "device_name": "Desk", "model": "mine"}
    return usual | {"max_requests": 8} | keys


class Ollama:
    """With its own home and models, and no contact with its makers."""

    def __init__(self, folder, slots=1):
        address = f"127.0.0.1:{free_port()}"
        self.folder, self.url = folder, f"http://{address}"
        self.env = {"HOME": str(folder), "OLLAMA_HOST": address, "OLLAMA_NO_CLOUD": "1"}
        self.env |= {"OLLAMA_NUM_PARALLEL": str(slots), "CUDA_VISIBLE_DEVICES": "-1"}
        with (folder / "ollama.log").open("w") as log:
            command = [ENGINES / "bin/ollama", "serve"]
            self.server = subprocess.Popen(command, env=self.env, stdout=log, stderr=log)
        wait_until(lambda: ask(self.url + "/api/version"))
        self.declared = {"kind": "ollama", "url": self.url}

    def create(self, name, file):
        recipe = self.folder / "Modelfile"
        template = "{{ range .Messages }}{{ .Role }}: {{ .Content }}\n{{ end }}assistant:"
        recipe.write_text(f'FROM {file}\nPARAMETER num_thread 1\nTEMPLATE """{template}"""\n')
        command = [ENGINES / "bin/ollama", "create", name, "-f", recipe]
        subprocess.run(command, env=self.env, check=True, capture_output=True)

    def stop(self):
        self.server.terminate()
        self.server.wait()
