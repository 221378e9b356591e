"""What each server that cannot run here shows of itself, and what it refuses."""

import random

OPENAI_KEYS = {"model", "prompt", "messages", "max_tokens", "temperature", "logprobs"}
OPENAI_KEYS |= {"stream", "stream_options"}
CONTEXT = 256


class Plain:
    """It takes nothing but OpenAI's own keys, and ends its answers when it likes."""

    model = {"id": "m"}
    pages = {}
    keys = OPENAI_KEYS
    reasoning_key = "reasoning"

    def objection(self, request, prompt_tokens):
        return ", ".join(request.keys() - self.keys)

    def new_tokens(self, request):
        return (
            request["max_tokens"] if request.get("ignore_eos") else min(request["max_tokens"], 12)
        )

    def counted_prompt(self, prompt_tokens):
        return prompt_tokens


class ChatOnly(Plain):
    def objection(self, request, prompt_tokens):
        return "no such path" if "prompt" in request else super().objection(request, prompt_tokens)


class Wobbly(Plain):
    """As a tokenizer that joins some first letters to its template, and not others."""

    letters = random.Random(1)

    def counted_prompt(self, prompt_tokens):
        return prompt_tokens + self.letters.randrange(2)


class Lenient(Plain):
    """As vLLM with no limit."""

    pages = {"/version": {"version": "9.9"}}

    def objection(self, request, prompt_tokens):
        return ""


class Vllm(Lenient):
    model = {"id": "m", "owned_by": "vllm", "max_model_len": CONTEXT}
    pages = Lenient.pages | {"/health": {}}

    def objection(self, request, prompt_tokens):
        return "past the context length" * (prompt_tokens + request["max_tokens"] > CONTEXT)


class Sglang(Plain):
    model = {"id": "m", "owned_by": "sglang", "max_model_len": CONTEXT}
    pages = {"/server_info": {"version": "1.0.1", "max_running_requests": 4}, "/health": {}}
    reasoning_key = "reasoning_content"

    def objection(self, request, prompt_tokens):
        return "past the context length" * (prompt_tokens >= CONTEXT - 6)


class TensorRt(Plain):
    model = {"id": "m", "owned_by": "tensorrt_llm"}
    pages = {"/version": {"version": "1.3"}, "/health": {}}
    keys = OPENAI_KEYS - {"logprobs"} | {"ignore_eos", "min_tokens"}


class LmStudio(Plain):
    """It cuts a long prompt unseen, and counts one token less than it was asked for."""

    loaded = {"id": "m", "config": {"context_length": CONTEXT, "parallel": 4}}
    pages = {"/api/v1/models": {"models": [{"key": "m", "loaded_instances": [loaded]}]}}

    def objection(self, request, prompt_tokens):
        return "'prompt' must be a string" * isinstance(request.get("prompt"), list)

    def new_tokens(self, request):
        return max(request["max_tokens"] - 1, 1)

    def counted_prompt(self, prompt_tokens):
        return min(prompt_tokens, CONTEXT)


DIALECTS = {
    kind.__name__.lower(): kind()
    for kind in (Plain, ChatOnly, Wobbly, Lenient, Vllm, Sglang, TensorRt, LmStudio)
}
