"""Headless Chromium, over the DevTools protocol on a pair of pipes."""

import base64
import json
import os
import shutil
import subprocess

from conftest import wait_until

PROGRAM = next(
    filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None
)


class Browser:
    def __init__(self, folder):
        flags = [
            "--headless",
            "--no-sandbox",
            "--disable-gpu",
            "--disable-dev-shm-usage",
            "--remote-debugging-pipe",
            "--ignore-certificate-errors",
            "--no-proxy-server",
            "--disable-background-networking",
            "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
            f"--user-data-dir={folder}",
        ]
        self.process = subprocess.Popen(
            ["sh", "-c", 'exec "$@" 3<&0 4>&1 </dev/null >/dev/null 2>&1', "sh", PROGRAM, *flags],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
        )
        self.unread = b""
        self.events = []
        self.session = {}
        target = self.call("Target.createTarget", url="about:blank")
        self.session = self.call("Target.attachToTarget", **target, flatten=True)
        for domain in ("Runtime", "Log", "Network"):
            self.call(f"{domain}.enable")

    def call(self, method, **params):
        self.process.stdin.write(
            json.dumps({"id": 1, "method": method, "params": params, **self.session}).encode()
            + b"\0"
        )
        self.process.stdin.flush()
        while True:
            while b"\0" not in self.unread:
                more = os.read(self.process.stdout.fileno(), 1 << 20)
                assert more, "the browser has exited"
                self.unread += more
            line, self.unread = self.unread.split(b"\0", 1)
            message = json.loads(line)
            if "id" in message:
                assert "result" in message, message
                return message["result"]
            self.events.append(message)

    def value(self, script):
        answer = self.call(
            "Runtime.evaluate", expression=script, returnByValue=True, awaitPromise=True
        )
        assert "exceptionDetails" not in answer, answer
        return answer["result"].get("value")

    def open(self, url, width=1280):
        self.call(
            "Emulation.setDeviceMetricsOverride",
            width=width,
            height=900,
            deviceScaleFactor=1,
            mobile=False,
        )
        self.call("Page.navigate", url=url)
        self.await_charts()

    def await_charts(self):
        wait_until(lambda: self.value("'drawn' in (document.body?.dataset ?? {})") or self.errors())
        assert self.errors() == []

    def choose(self, name, text):
        self.value(f"""{{
            const list = document.querySelector('select[name="{name}"]');
            list.selectedIndex = [...list.options].findIndex(
                (option) => option.text.includes({json.dumps(text)}));
            list.dispatchEvent(new Event("change"));
        }}""")
        self.await_charts()

    def count(self, selector):
        return self.value(f"document.querySelectorAll({json.dumps(selector)}).length")

    def text(self, selector):
        return self.value(f"document.querySelector({json.dumps(selector)}).textContent")

    def errors(self):
        kinds = {"Runtime.exceptionThrown", "Runtime.consoleAPICalled", "Log.entryAdded"}
        return [event["params"] for event in self.events if event["method"] in kinds]

    def requests(self):
        sent = [
            event["params"]["request"]["url"]
            for event in self.events
            if event["method"] == "Network.requestWillBeSent"
        ]
        return {url for url in sent if not url.startswith(("data:", "blob:"))}

    def screenshot(self):
        size = self.call("Page.getLayoutMetrics")["cssContentSize"]
        return base64.b64decode(
            self.call(
                "Page.captureScreenshot", captureBeyondViewport=True, clip=size | {"scale": 1}
            )["data"]
        )

    def close(self):
        self.process.communicate()
