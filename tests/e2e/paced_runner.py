"""A runner whose runs take as long as a file says. Usage: paced_runner.py FILE [NAME]

The file gives seconds by that name, or else by the name of the model's folder. With none for it,
the runs fail, and with 0 the runner dies.
"""

import json
import sys
import time
from pathlib import Path

state = {}


def answer(request):
    match request["type"]:
        case "describe":
            cpu = {"name": "cpu", "engine_version": "v1", "devices": [{"precisions": ["fp32"]}]}
            return {"type": "described", "version": 1, "backends": [cpu]}
        case "load":
            paces = json.loads(Path(sys.argv[1]).read_text())
            state["seconds"] = paces.get([*sys.argv[2:], Path(request["model"]["folder"]).name][0])
            return {"type": "loaded", "backend": "cpu", "precision": "fp32"}
        case "score":
            return {"type": "failed", "fault": "unsupported", "message": "no logits"}
        case "start":
            state["tokens"] = request["work"]["batch_size"] * request["work"]["sequence_length"]
        case "run" if state["seconds"] is None:
            return {"type": "failed", "fault": "internal", "message": "the kernel is on fire"}
        case "run" if state["seconds"] == 0:
            sys.exit("the tile is too large")
        case "run":
            time.sleep(state["seconds"])
            counts = {"prompt_tokens": state["tokens"], "new_tokens": 0}
            return {"type": "ran", "seconds": state["seconds"]} | counts
    return None


for line in sys.stdin:
    events = [event] if (event := answer(json.loads(line))) else []
    if not event or event["type"] != "failed":
        events.append({"type": "done"})
    print(*map(json.dumps, events), sep="\n", flush=True)
