"""A server of OpenAI's API with known delays, and with faults to order. It has no model."""

import argparse
import asyncio
import json
import math
import os
import subprocess
import sys
import time

from stand_in_dialects import DIALECTS

parser = argparse.ArgumentParser()
parser.add_argument("--port", type=int)
parser.add_argument("--model")
parser.add_argument("--first", type=float, default=0.02, help="seconds to the first token")
parser.add_argument("--step", type=float, default=0.005, help="seconds to each further token")
parser.add_argument("--chunk", type=int, default=1, help="tokens in each chunk but the first")
parser.add_argument("--fault", default="")
parser.add_argument("--record", help="a file for its arguments and variables")
parser.add_argument("--stall", type=float, default=0, help="seconds for which its clock stops once")
parser.add_argument("--slots", type=int, default=9999, help="requests at once; the others wait")
parser.add_argument("--requests", help="a file for each request's headers and body")
parser.add_argument("--dialect", default="lenient", choices=DIALECTS)
parser.add_argument("--warming", type=float, default=0, help="seconds for which it is not well")
options, _ = parser.parse_known_args()
dialect = DIALECTS[options.dialect]
well_from = time.monotonic() + options.warming
streams = 0
stalled_at = math.inf
slots = asyncio.Semaphore(options.slots)


async def until(moment):
    while options.fault == "spin" and time.monotonic() < moment:
        pass
    await asyncio.sleep(moment - time.monotonic())
    if stalled_at < time.monotonic() < stalled_at + options.stall:
        await asyncio.sleep(stalled_at + options.stall - time.monotonic())


def length_of(request):
    """A word is a token, and a template adds three to each message."""
    if "messages" in request:
        return sum(3 + len(message["content"].split()) for message in request["messages"])
    prompt = request["prompt"]
    return len(prompt.split() if isinstance(prompt, str) else prompt)


def usage_of(request):
    return {
        "prompt_tokens": dialect.counted_prompt(length_of(request)),
        "completion_tokens": 2 if options.fault == "short" else dialect.new_tokens(request),
        "prompt_tokens_details": {"cached_tokens": 8 if options.fault == "cached" else 0},
    }


def reply(writer, body, status=200):
    text = json.dumps(body).encode()
    writer.write(b"HTTP/1.1 %d X\r\nContent-Length: %d\r\n\r\n%s" % (status, len(text), text))


def send(writer, *events):
    text = "".join(
        f"data: {e if isinstance(e, str) else json.dumps(e)}\n\n" for e in events
    ).encode()
    writer.write(b"%x\r\n%s\r\n" % (len(text), text))


async def stream(request, writer):
    global streams, stalled_at

    def chunk(text):
        if "messages" not in request:
            return {"choices": [{"text": text}]}
        key = dialect.reasoning_key if index < count // 2 else "content"
        return {"choices": [{"delta": {key: text and " " + text}}]}

    start, count, fault = time.monotonic(), dialect.new_tokens(request), options.fault
    streams += 1
    number = streams
    if number == 60:
        stalled_at = start + options.first + 1.5 * options.step
    if fault == "die-later" and number > 12:
        print("RuntimeError: the kernel is on fire\nbye\nfor\ngood", flush=True)
        os._exit(3)
    writer.write(b"HTTP/1.1 200 X\r\nTransfer-Encoding: chunked\r\n\r\n")
    if "messages" in request:
        send(writer, {"choices": [{"delta": {"role": "assistant", "content": ""}}]})
    for _ in range({"empty-first": 1, "heartbeats": 3}.get(fault, 0)):
        send(writer, chunk(""))
        await asyncio.sleep(options.first / 5)
    while fault == "endless":
        send(writer, chunk("a"))
        await writer.drain()
        await asyncio.sleep(0.001)
    held, last = [], -1
    for index in sorted({*range(0, count, options.chunk), count - 1}):
        await until(start + options.first + index * options.step)
        is_blank = fault == "blank-all" or (fault == "blank-start" and index < count // 2)
        held.append(chunk("" if is_blank else "a" * (index - last)))
        last = index
        at_once = {"clumped": 4, "joined": 4, "buffered": count}.get(fault, 1)
        if fault == "joined-first" and index < 3:
            at_once = 3
        if fault == "abort" and index == count // 2:
            send(writer, {"choices": [{"text": "", "finish_reason": "abort"}]})
            break
        if len(held) == at_once or index == count - 1:
            send(writer, *([chunk("a" * len(held))] if "joined" in fault else held))
            held = []
        if fault == "cut" and number % 10 == 0:
            return writer.close()
    await asyncio.sleep(0.3 if fault == "late-usage" else 0)
    send(writer, {"choices": [], "usage": usage_of(request)}, "[DONE]")
    await asyncio.sleep({"late-close": 0.3, "never-close": 600}.get(fault, 0))
    writer.write(b"0\r\n\r\n")


async def complete(request, writer):
    if objection := dialect.objection(request, length_of(request)):
        return reply(writer, {"error": objection}, 400)
    if time.monotonic() < well_from:
        return reply(writer, {"error": "still warming up"}, 500)
    if options.fault == "echo" and "bad" in (said := json.dumps(request)):
        print("cannot parse", said, flush=True)
        return reply(writer, {"error": said}, 500) if "fatal" not in said else os._exit(3)
    if "logprobs" in request:
        top = {"top_logprobs": [{"token_id:3": -0.01, "token_id:4": -9}]}
        return reply(writer, {"choices": [{"logprobs": top if options.fault == "wrong" else None}]})
    if options.fault == "busy" and slots.locked():
        return reply(writer, {"error": "busy"}, 429)
    if options.fault == "chatty":
        print(("chatter " * 12 + "\n") * 200_000, flush=True)
    if options.fault == "hang":
        print("waiting for the other ranks", flush=True)
        await asyncio.Event().wait()
    if options.fault == "die":
        print("the kernel is on fire, says", os.environ.get("PASSWORD"), flush=True)
        os._exit(3)
    async with slots:
        if request.get("stream"):
            return await stream(request, writer)
        await asyncio.sleep(options.first + (request["max_tokens"] - 1) * options.step)
        reply(writer, {"choices": [{"text": "a"}], "usage": usage_of(request)})


async def converse(reader, writer):
    try:
        while True:
            start, *lines = (await reader.readuntil(b"\r\n\r\n")).decode().strip().split("\r\n")
            headers = {name.lower(): value for name, _, value in (x.partition(": ") for x in lines)}
            body = await reader.readexactly(int(headers.get("content-length", 0)))
            path, key = start.split()[1], os.environ.get("VLLM_API_KEY")
            given = headers.get("authorization")
            if options.requests:
                with open(options.requests, "a") as file:
                    print(json.dumps({"key": given, "body": body.decode()}), file=file)
            if options.fault == "echo-key" or (key and given != f"Bearer {key}"):
                reply(writer, {"error": f"wrong key: {given}"}, 401)
            elif path in ("/v1/completions", "/v1/chat/completions"):
                await complete(json.loads(body), writer)
            elif path == "/health" and time.monotonic() < well_from:
                reply(writer, {}, 503)
            else:
                known = {"/v1/models": {"data": [dialect.model]}} | dialect.pages
                reply(writer, known.get(path, {}), 200 if path in known else 404)
    except (asyncio.IncompleteReadError, ConnectionError):
        writer.close()


async def main():
    if options.record:
        with open(options.record, "w") as file:
            json.dump({"arguments": sys.argv[1:], "variables": dict(os.environ)}, file)
    if options.model:
        subprocess.Popen(["sleep", "600"])  # A worker, as real servers have.
    if options.fault == "daemon":
        subprocess.run(["sh", "-c", "setsid sleep 600 &"], check=True)
    if options.fault == "refuse":
        sys.exit("no such flag")
    if options.fault == "never-ready":
        await asyncio.Event().wait()
    server = await asyncio.start_server(converse, "127.0.0.1", options.port, backlog=4096)
    print(server.sockets[0].getsockname()[1], flush=True)
    await server.serve_forever()


asyncio.run(main())
