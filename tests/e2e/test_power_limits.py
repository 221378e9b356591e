"""Power limits, on a stand-in for an NVIDIA card and its library. No real limit is touched."""

import signal

import pytest
import stand_in_gpu
from conftest import BIN, ENDLESS, wait_until

OWN = "170000"
CARD = {"devices": {"backend": "cuda", "name": "*3060*"}, "batch_sizes": 1, "energy": False}


@pytest.fixture
def limit(ridgeline):
    stand_in_gpu.install(ridgeline, BIN / "runner-torch", "cuda")
    (ridgeline.folder / "libnvidia-ml.so.1").symlink_to(BIN.parent / "tests/libstand_in_nvml.so")
    file = ridgeline.folder / "limit"
    file.write_text(OWN)
    ridgeline.env |= {"LD_LIBRARY_PATH": str(ridgeline.folder), "STAND_IN_POWER_LIMIT": str(file)}
    ridgeline.serve()
    return file


def test_limits_take_turns_within_the_cards_range(ridgeline, limit):
    ridgeline.agent("a", "--allow-power-limits")
    keys = CARD | {"measure": {"warmup": 0, "runs": 2}, "energy": True}
    rows = ridgeline.submit(power_limits_w=["none", 120, 200], **keys)
    rows = {row["power_limit_w"]: row for row in rows}
    assert rows[None]["turn_group"] == rows[120]["turn_group"] is not None
    assert rows[None]["bound"] and rows[120]["bound"] is None
    assert rows[200]["status"] == "skipped" and "100 to 170" in rows[200]["error"]
    wait_until(lambda: limit.read_text() == OWN)
    assert "fewest joules" in ridgeline.run("coordinator", "explain", "--full").stdout


@pytest.mark.parametrize(
    ("flags", "remedy"), [((), "--allow-power-limits"), (("--allow-power-limits",), "needs root")]
)
def test_a_limit_needs_the_flag_and_the_privilege(ridgeline, limit, flags, remedy):
    ridgeline.env["STAND_IN_NVML"] = "is unprivileged"
    ridgeline.agent("a", *flags)
    (row,) = ridgeline.submit(power_limits_w=120, status=1, **CARD)
    assert row["status"] == "skipped" and remedy in row["error"]


@pytest.mark.parametrize("ending", [signal.SIGTERM, signal.SIGKILL])
def test_the_limit_comes_back_after_a_signal_or_at_the_next_start(ridgeline, limit, ending):
    agent = ridgeline.agent("a", "--allow-power-limits")
    measure = ENDLESS | {"warmup": 0}
    ridgeline.rows(
        "submit", ridgeline.sweep(power_limits_w=120, measure=measure, **CARD), "--detach"
    )
    wait_until(lambda: limit.read_text() == "120000")
    agent.send_signal(ending)
    agent.wait(60)
    assert (limit.read_text() == OWN) == (ending == signal.SIGTERM)
    ridgeline.agent("a")
    assert limit.read_text() == OWN
