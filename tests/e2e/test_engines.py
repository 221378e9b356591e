"""Real engines: llama-server, Transformers, ONNX Runtime, and Ridgeline with other variables."""

import json
import shutil
import subprocess

import pytest
from conftest import BIN, DATA, ROOT, TINY
from seeded_checkpoints import write_checkpoint
from seeded_gguf import contents_of, write_gguf
from transformers_reference import reference

TOOLS = ROOT / ".env/build"
PYTHON = str(ROOT / ".env/engines/bin/python")
LLAMA = {"kind": "llama.cpp", "path": str(TOOLS / "bin")}
TORCH = {"kind": "transformers", "python": PYTHON}
STEPS = {"phases": ["prefill", "decode", "generate"], "new_tokens": 4}
FEW_RUNS = {"warmup": 0, "runs": 1}


def checkpoint(ridgeline, name, **config):
    recipe = reference("families")[name]
    tokenizer = reference("tokenizers")[recipe["tokenizer"]]["file"]
    return str(
        write_checkpoint(
            ridgeline.folder / name, recipe | {"config": recipe["config"] | config}, tokenizer
        )
    )


def test_three_engines_take_turns_and_are_checked_and_judged(ridgeline):
    rows = ridgeline.submit_with(
        {"llama": LLAMA, "torch": TORCH},
        engines=["ridgeline", "llama", "torch"],
        phases=["forward", *STEPS["phases"]],
        new_tokens=4,
        cached_tokens=[0, 8],
        threads=1,
        measure={"warmup": 1, "runs": 16},
    )
    skipped = [(row["engine"], row["phase"]) for row in rows if row["status"] != "ok"]
    assert len(rows) == 30 and skipped == 2 * [("llama", "forward")]
    good = [row for row in rows if row["status"] == "ok"]
    for row in good:
        assert row["logit_error"] < (0.01 if row["engine"] == "llama" else 1e-4)
        assert row["bound"] and row["peak_memory_bytes"] > 10e6
    assert len({row["turn_group"] for row in good}) == 10
    assert len({row["peak_gflops_per_sec"] for row in good}) == 1
    versions = {row["engine"]: row["engine_version"].split()[0] for row in good}
    assert versions == {"ridgeline": "libtorch", "llama": "llama.cpp", "torch": "Transformers"}
    # conda-forge's build has no AVX.
    assert {row["engine"] for row in good if "missing-instructions" in (row["flags"] or "")} == {
        "llama"
    }

    pairs = ridgeline.rows("compare", "engine=llama", "engine=ridgeline", "--phase", "decode")
    assert [pair["paired"] for pair in pairs] == [True, True]
    assert "through llama" in ridgeline.run("coordinator", "explain", "--full").stdout
    assert {row["engine"] for row in ridgeline.rows("query", "--rank")} == set(versions)
    ridgeline.run("coordinator", "report", "--output", "report.html")


def test_llama_cpp_gets_the_same_weights_in_every_family_and_precision(ridgeline):
    names = ["llama", "llama3-rope", "qwen2", "qwen3", "granitemoe"]
    models = [checkpoint(ridgeline, name) for name in names]
    shape = {"layers": 2, "width": 256, "heads": 4, "vocab": 320}
    keys = {
        "phases": "decode",
        "new_tokens": 2,
        "batch_sizes": 1,
        "threads": 1,
        "measure": FEW_RUNS,
    }
    rows = ridgeline.submit_with({"llama": LLAMA}, models=models, **keys)
    assert [row["logit_error"] < 0.01 for row in rows] == len(names) * [True]

    seeded = [shape | {"name": "g"}, shape | {"name": "l", "family": "llama"}]
    rows = ridgeline.submit_with(
        {"llama": LLAMA}, models=seeded, precisions=["bf16", "q4_k_m"], **keys
    )
    assert {row["status"] for row in rows} == {"ok"}
    assert all("Q4_K" in row["quantization"] for row in rows if row["precision"] == "q4_k_m")

    file = write_gguf(ridgeline.folder / "own.gguf", *contents_of("llama"))
    rows = ridgeline.submit_with(
        {"llama": LLAMA}, models=[str(file)], kv_types=["fp16", "q8_0"], **keys
    )
    assert [(row["precision"], row["status"]) for row in rows] == 2 * [("fp32", "ok")]


def test_llama_cpp_runs_on_lavapipe(ridgeline):
    (driver,) = (TOOLS / "share/vulkan/icd.d").glob("lvp_*")
    variables = {"GGML_VK_VISIBLE_DEVICES": "0", "VK_DRIVER_FILES": str(driver)}
    variables["GGML_VK_DISABLE_COOPMAT"] = "1"  # Lavapipe's give wrong products.
    keys = {"phases": "decode", "new_tokens": 2, "batch_sizes": 1, "measure": FEW_RUNS}
    declared = {"whole": LLAMA | {"env": variables}}
    declared["part"] = declared["whole"] | {"args": ["--no-kv-offload"]}
    part, whole = ridgeline.submit_with(declared, status=1, devices={"kind": "software"}, **keys)
    assert (whole["backend"], whole["status"]) == ("vulkan", "ok") and whole["logit_error"] < 0.05
    assert "does not show the whole model and its cache on Vulkan0" in part["error"]


def test_llama_server_passes_as_any_server(ridgeline):
    command = [
        str(TOOLS / "bin/llama-server"),
        "-m",
        "{model}",
        "--port",
        "{port}",
        "-t",
        "{threads}",
    ]
    engine = {"kind": "openai", "command": command, "devices": ["cpu"], "format": "gguf"}
    rows = ridgeline.submit_with({"any": engine}, threads=1, **STEPS)
    assert [row["status"] for row in rows] == ["ok", "skipped", "ok", "ok", "ok", "ok"]
    assert all(row["logit_error"] < 0.01 and row["bound"] for row in rows if row["status"] == "ok")


def test_two_settings_of_an_engine_and_two_values_of_a_variable_are_compared(ridgeline):
    def waiting(policy):
        return {
            "kind": "ridgeline",
            "env": {"OMP_WAIT_POLICY": policy, "KEY": "secret"},
            "record": ["OMP_WAIT_POLICY"],
        }

    declared = {"active": waiting("active"), "passive": waiting("passive") | {"path": str(BIN)}}
    declared |= {"old": LLAMA, "new": LLAMA | {"args": ["--flash-attn", "off"]}}
    keys = {"phases": "prefill", "batch_sizes": 1, "measure": {"runs": 16}}
    rows = {
        row["engine"]: row
        for row in ridgeline.submit_with(declared, models=[TINY], threads=1, **keys)
    }
    assert json.loads(rows["active"]["engine_declaration"])["env"] == {
        "KEY": None,
        "OMP_WAIT_POLICY": "active",
    }
    for sides in (("engine=active", "engine=passive"), ("engine=old", "engine=new")):
        (pair,) = ridgeline.rows("compare", *sides)
        assert pair["paired"] and pair["ratio"] > 0


def test_a_family_that_ridgeline_lacks_is_judged_by_its_header(ridgeline):
    folder = checkpoint(ridgeline, "llama", model_type="mistral", architectures=None)
    (row,) = ridgeline.submit_with({"torch": TORCH}, models=[folder], batch_sizes=1, threads=1)
    assert (row["status"], row["cost_basis"]) == ("ok", "header") and row["bound"]
    assert "unchecked" in row["flags"]


def test_the_example_runner_passes_the_selftest(ridgeline):
    folder = shutil.copytree(DATA / "tiny-gpt2", ridgeline.folder / "exported")
    export = """if True:
        import sys, torch, transformers
        model = transformers.GPT2LMHeadModel.from_pretrained(sys.argv[1])
        class Logits(torch.nn.Module):
            def __init__(self):
                super().__init__()
                self.model = model
            def forward(self, tokens):
                return self.model(tokens, use_cache=False).logits
        torch.onnx.export(
            Logits().eval(), (torch.zeros(2, 8, dtype=torch.long),), sys.argv[1] + "/model.onnx",
            input_names=["input_ids"], output_names=["logits"],
            dynamic_shapes=({0: "batch", 1: "length"},))"""
    subprocess.run([PYTHON, "-c", export, folder], check=True, capture_output=True)
    example = ROOT / "examples/engines/onnx_runner.py"
    assert len(example.read_text().splitlines()) < 40
    flags = ridgeline.declare(onnx={"kind": "runner", "command": [PYTHON, str(example)]})
    text = ridgeline.run("agent", "selftest", *flags, "--engine", "onnx", "--model", folder).stdout
    assert "Passed on 1 device" in text and "only the forward phase" in text
    assert "no logits" not in text


@pytest.mark.parametrize("command", [("agent", "devices"), ("coordinator", "submit", "sweep.yaml")])
def test_a_mistake_in_the_file_names_its_line(ridgeline, command):
    ridgeline.sweep()
    (ridgeline.folder / "e.yaml").write_text(
        "a: {kind: llama.cpp}\nb:\n  kind: transformers\n  pyhton: x\n"
    )
    done = ridgeline.run(*command, "--engines", "e.yaml", status=2)
    assert "e.yaml:4: unknown key 'pyhton' in b; did you mean 'python'?" in done.stderr


def test_devices_say_why_an_engine_is_unusable(ridgeline):
    flags = ridgeline.declare(llama=LLAMA, lost=LLAMA | {"path": "/nowhere"})
    cpu, software = ridgeline.rows("devices", *flags, program="agent")
    assert (cpu["engines"], software["engines"]) == ("ridgeline,llama", "ridgeline")
    assert "cannot start /nowhere" in json.loads(cpu["unusable_engines"])["lost"]
    assert json.loads(software["unusable_engines"])["llama"] == "it has no vulkan back end"
