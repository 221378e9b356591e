"""Speaks the public protocol by hand, with a fault to order. It has no model."""

import json
import os
import sys
import time
from array import array

FAULT = sys.argv[1]


def answer(request):
    global work
    match request["type"]:
        case "describe":
            cpu = {"name": "cpu", "engine_version": "v1", "devices": [{"precisions": ["fp32"]}]}
            return {"type": "described", "version": 2 if FAULT == "newer" else 1, "backends": [cpu]}
        case "load":
            precision = "fp16" if FAULT == "narrow" else "fp32"
            return {"type": "loaded", "backend": "cpu", "precision": precision}
        case "score" if FAULT == "wrong":
            with open(os.path.join(model, "config.json")) as config:
                count = 2 * 16 * json.load(config)["vocab_size"]
            with open(request["path"], "wb") as file:
                array("f", (index % 7 for index in range(count))).tofile(file)
        case "score":
            return {"type": "failed", "fault": "unsupported", "message": "no logits"}
        case "start":
            work = request["work"]
        case "run" if FAULT == "hang":
            print("waiting for the other ranks", file=sys.stderr, flush=True)
            time.sleep(600)
        case "run" if FAULT == "die":
            sys.exit("the kernel is on fire")
        case "run":
            tokens = 1 if FAULT == "short" else work["batch_size"] * work["sequence_length"]
            if FAULT == "chatty":
                print(("chatter " * 12 + "\n") * 20_000, file=sys.stderr, flush=True)
            time.sleep(0.05)
            seconds = {"milliseconds": 50, "instant": 1e-300, "kiloseconds": 5e-5}.get(FAULT, 0.05)
            return {"type": "ran", "seconds": seconds, "prompt_tokens": tokens, "new_tokens": 0}


for line in sys.stdin:
    request = json.loads(line)
    if request["type"] == "load":
        model = request["model"]["folder"]
    event = answer(request)
    events = [event] if event else []
    if not event or event["type"] != "failed":
        events.append({"type": "done"})
    print(*map(json.dumps, events), sep="\n", flush=True)
