"""A profile on a GPU, with stand-ins for the card and for its vendor's profiler."""

import os

import pytest
import stand_in_gpu
from conftest import BIN

COUNTS = "SELECT dram_bytes, l2_hit_rate, occupancy, stall_reason FROM operators WHERE name = 'qkv'"


def profile(ridgeline, backend, profiler, **keys):
    stand_in_gpu.install(ridgeline, BIN / "runner-torch", backend, profiler)
    devices = {"backend": backend, "name": "Stand-in"}
    (row,) = ridgeline.submit(batch_sizes=1, profile=True, devices=devices, **keys)
    return row, " ".join(ridgeline.run("coordinator", "explain", "--full").stdout.split())


def test_ncu_counts_a_prompt_and_one_step_for_all(ridgeline):
    row, explained = profile(ridgeline, "cuda", "ncu", phases="generate", new_tokens=5)
    assert row["counters_error"] is None
    assert ridgeline.sql(COUNTS) == [(3000 * 5, 0.25, pytest.approx(0.5), "long_scoreboard")]
    assert "The GPU counted 105 kB of DRAM traffic" in explained

    ridgeline.run("coordinator", "export", "--output", "all")
    ridgeline.rows("import", "all", "--db", "copy.db")
    assert ridgeline.sql(COUNTS, ridgeline.folder / "copy.db") == ridgeline.sql(COUNTS)


def test_rocprofv3_counts_in_several_runs(ridgeline):
    profile(ridgeline, "rocm", "rocprofv3")
    assert ridgeline.sql(COUNTS) == [(3072, 0.25, 0.5, "MemUnitStalled")]


def test_hidden_stalls_cost_no_other_count(ridgeline):
    ridgeline.env["STAND_IN_HIDES_STALLS"] = "1"
    profile(ridgeline, "rocm", "rocprofv3")
    assert ridgeline.sql(COUNTS) == [(3072, 0.25, 0.5, None)]


@pytest.mark.parametrize(
    ("backend", "profiler", "remedy"),
    [
        ("cuda", "ncu", "NVreg_RestrictProfilingToAdminUsers=0"),
        ("rocm", "rocprofv3", "profile_standard"),
        ("rocm", None, "install rocprofiler-sdk"),
    ],
)
def test_without_the_tool_or_permission_the_timings_stand(ridgeline, backend, profiler, remedy):
    if not profiler and os.path.exists("/opt/rocm/bin/rocprofv3"):
        pytest.skip("this machine has the tool")
    ridgeline.env["STAND_IN_DENIES"] = "1"
    row, explained = profile(ridgeline, backend, profiler)
    assert row["status"] == "ok" and remedy in row["counters_error"] and remedy in explained
    assert ridgeline.sql(COUNTS)[0][0] is None
