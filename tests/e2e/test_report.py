"""The report and the dashboard, in a real browser."""

import csv
import json
import re
from xml.etree import ElementTree

from conftest import TINY, wait_until

SCRIPT = '</script><script>document.title="hit"</script><img src=//outside.example>'
LINK = "<a href=//x>y</a>"


def import_devices(ridgeline, names):
    tests = [
        {
            "backends": "CUDA",
            "gpu_info": name,
            "model_type": "otter F16",
            "n_prompt": length,
            "n_gen": 0,
            "avg_ns": 10**9 // speed,
            "avg_ts": length * speed,
        }
        for speed, name in enumerate(names, 1)
        for length in (64, 128)
    ]
    (ridgeline.folder / "cards.json").write_text(json.dumps(tests))
    ridgeline.rows("import", "cards.json")


def test_the_report_draws_filters_and_downloads_offline(ridgeline, browser):
    for _ in range(2):
        ridgeline.submit(
            name=SCRIPT,
            models=[TINY | {"name": LINK}],
            sequence_lengths=[8, 16],
            precisions=["fp32", "tf32"],
            profile=True,
        )
    ridgeline.sql(
        "UPDATE result_rows SET joules_per_token = 0.5, power_scope = 'cpu-package', "
        "driver = 'v' || sweep_id"
    )
    import_devices(ridgeline, [SCRIPT, LINK, "=1+1", *(f"Card {i}" for i in range(8))])
    ridgeline.run("coordinator", "report", "--output", "report.html")
    url = (ridgeline.folder / "report.html").as_uri()

    for width in (390, 1280):
        browser.open(url, width)
        shown = "[...document.querySelectorAll('main section:not([hidden])')].map((one) => one.id)"
        charts = "matrix ranking throughput latency roofline verdicts operators history"
        assert [id for id in browser.value(shown) if id != "energy"] == charts.split()
        assert browser.value("document.documentElement.scrollWidth") < width
    assert "the limit is" in browser.text("#headlines")
    assert "cannot compute in tf32" in browser.text("#failures")
    assert "median of 6 timed runs" in browser.text("#method")
    assert "driver or engine changed" in browser.text("#history")
    assert browser.count("#roofline .point") == 4 and browser.count("#devices details") == 12

    browser.choose("Model", "otter")
    assert browser.count("#ranking .point") == 11 and browser.count("#roofline .point") == 0
    assert browser.count("#matrix .cell") == 11 and "tokens/s" in browser.text("#matrix")
    assert LINK in browser.text("#ranking .plot") and SCRIPT in browser.text("#devices")
    assert browser.value("document.title") == "Ridgeline" and browser.count("a, img") == 0

    downloads = ridgeline.folder / "downloads"
    browser.call("Browser.setDownloadBehavior", behavior="allow", downloadPath=str(downloads))
    browser.value(
        "document.querySelectorAll('#ranking button').forEach((button) => button.click())"
    )
    wait_until(lambda: {file.suffix for file in downloads.glob("*")} == {".svg", ".csv"})
    assert "Card 7" in "".join(
        ElementTree.parse(downloads / "ridgeline-ranking.svg").getroot().itertext()
    )
    names = [
        row["device_name"]
        for row in csv.DictReader((downloads / "ridgeline-ranking.csv").read_text().splitlines())
    ]
    assert names[-3:] == ["'=1+1", LINK, SCRIPT]
    assert browser.errors() == [] and browser.requests() == {url}


def test_a_series_looks_the_same_in_every_chart_and_unlike_sweeps_have_no_history(
    ridgeline, browser
):
    ridgeline.submit(sequence_lengths=[8, 16], kernels=["plain", "tuned"])
    ridgeline.submit(phases="prefill", kernels="tuned")
    ridgeline.run("coordinator", "report", "--output", "report.html")
    browser.open((ridgeline.folder / "report.html").as_uri())
    looks = browser.value(
        """['throughput', 'latency', 'roofline'].flatMap((id) =>
            document.querySelector(`#${id} .plot`).data.filter((trace) => trace.marker)
                .map(({ name, marker }) => `${marker.color} ${marker.symbol}: ${name}`))"""
    )
    assert len(looks) == 10 and sorted(look.split()[-1] for look in set(looks)) == [
        "plain",
        "tuned",
    ]
    assert len({look.partition(":")[0] for look in looks}) == 2
    assert browser.count("#throughput .point") == 8, "both lengths are in one chart"
    assert browser.count("#history[hidden], #cost[hidden]") == 2
    assert browser.count("#headlines li") <= 5 and "as fast" not in browser.text("#headlines")


def test_the_dashboard_follows_a_sweep_under_a_token(ridgeline, browser):
    server = ridgeline.serve("127.0.0.1:0", "--require-token", "--http", "127.0.0.1:0")
    address = re.search(r"https://(\S+)", server.log.read_text())[1]
    browser.open(f"https://me:{ridgeline.token('read').read_text().strip()}@{address}/")
    assert "no results yet" in browser.text("#headlines")

    ridgeline.agent("<b>bold", "--token-file", ridgeline.token("agent"))
    ridgeline.env["RIDGELINE_TOKEN"] = ridgeline.token("submit").read_text()
    ridgeline.submit(name=SCRIPT, phases=["forward", "prefill"])
    wait_until(lambda: browser.count("#roofline .point") == 4)
    wait_until(lambda: "finished" in browser.text("#sweeps"))
    assert SCRIPT in browser.text("#sweeps") and "<b>bold" in browser.text("#fleet")
    browser.choose("Phase", "prefill")
    assert browser.count("#roofline .point") == 2
    assert browser.errors() == []
    assert all(
        re.match(rf"https://([^/]*@)?{re.escape(address)}/", url) for url in browser.requests()
    )

    for path in ("/", "/live.json", "/results.json"):
        assert (
            browser.value(
                f"fetch(location.origin + '{path}', {{credentials: 'omit'}})"
                ".then((answer) => answer.status)"
            )
            == 401
        )
