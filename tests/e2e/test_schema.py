"""Holds the JSON Schema against the parser, whose errors list every key, word and limit."""

import json
import re

import jsonschema
import pytest
import yaml
from conftest import ROOT, TINY

SCHEMA = json.loads((ROOT / "coordinator" / "sweep" / "sweep.schema.json").read_text())
VALIDATOR = jsonschema.Draft7Validator(SCHEMA)
SHAPE = TINY | {"head_width": 16, "context": 1 << 20}
GPT2 = {"models": [SHAPE], "sequence_lengths": 1, "batch_sizes": 1}

# Each puts keys into one section of a good sweep.
SECTIONS = {
    "gpt2": (SCHEMA, lambda keys: GPT2 | keys),
    "matmul": (SCHEMA, lambda keys: {"workload": "matmul"} | keys),
    "devices": (SCHEMA["properties"]["devices"], lambda keys: GPT2 | {"devices": keys}),
    "measure": (SCHEMA["properties"]["measure"], lambda keys: GPT2 | {"measure": keys}),
    "shape": (SCHEMA["definitions"]["model"], lambda keys: GPT2 | {"models": [SHAPE | keys]}),
}


def parser_error(ridgeline, sweep):
    child = ridgeline.start("coordinator", "submit", "--dry-run", "-")
    child.communicate(json.dumps(sweep))
    return " ".join(child.log.read_text().split()) if child.returncode else ""


def choices_in(error):
    found = re.search(r"choices are (.*)", error)
    return found[1].split(", ") if found else []


@pytest.mark.parametrize("section", SECTIONS)
def test_both_know_the_same_keys_words_and_limits(ridgeline, section):
    schema, sweep_with = SECTIONS[section]
    keys = choices_in(parser_error(ridgeline, sweep_with({"zzzz": 1})))
    assert sorted(keys) == sorted(schema["properties"])
    # The limits of these depend on other keys.
    for key in set(keys) - {"kv_heads", "experts", "active_experts"}:
        words = choices_in(parser_error(ridgeline, sweep_with({key: "zzzz"})))
        values = [*words, words or [], "zzzz/z", -1]
        limits = re.search(r"from (\S+) to (\S+)", parser_error(ridgeline, sweep_with({key: -1})))
        if limits:
            least, most = map(json.loads, limits.groups())
            values += [least, [least], least - 1, most, most + 1]
        for value in values:
            sweep = sweep_with({key: value})
            error = parser_error(ridgeline, sweep)
            # Where text is wanted, the parser reads a number as its digits.
            if value != -1 or error or key == "name" and section != "devices":
                assert VALIDATOR.is_valid(sweep) == (not error), (sweep, error)


def test_every_word_in_the_schema_is_the_parsers(ridgeline):
    lists = {"weights": "weights", "phases": "phase", "precisions": "precision"}
    sweep = GPT2 | {key: SCHEMA["definitions"][name]["enum"] for key, name in lists.items()}
    sweep["devices"] = {"kind": SCHEMA["definitions"]["kind"]["enum"]}
    sweep["devices"]["backend"] = SCHEMA["definitions"]["backend"]["examples"]
    assert parser_error(ridgeline, sweep) == ""


def test_the_examples_are_valid():
    jsonschema.Draft7Validator.check_schema(SCHEMA)
    files = [*(ROOT / "examples").rglob("*.yaml"), ROOT / "deploy" / "systemd" / "nightly.yaml"]
    assert len(files) > 8
    for file in files:
        if file.stem != "engines":
            VALIDATOR.validate(yaml.safe_load(file.read_text()))
