"""Compares every fp32 logit of gpt2-small with Transformers, for both kernels and all phases."""

import numpy as np
import transformers
from harness import oracle
from harness.programs import Runner, this_cpu, work

TEXTS = [
    "Above the tree line the path gives out, and the walkers follow a row of cairns toward the "
    "pass. The wind has turned; by noon there will be snow on the north side, and the hut is "
    "still three hours away, so nobody stops to eat.",
    "A benchmark is only as good as its method: warm the caches, interleave the cases, keep all "
    "1,000 samples, and say what wasn't measured. Otherwise the number looks right, gets copied "
    "into a purchase order, and is wrong.",
]
LENGTH = 45
NEW_TOKENS = 32


def main() -> None:
    model = oracle.load(oracle.GPT2_SMALL)
    tokenizer = transformers.AutoTokenizer.from_pretrained(oracle.GPT2_SMALL)
    prompts = np.array([tokenizer.encode(text)[:LENGTH] for text in TEXTS])
    tokens = oracle.greedy(model, prompts, NEW_TOKENS)
    everything = oracle.logits(model, tokens)
    expected = {
        "forward": everything[:, :LENGTH],
        "prefill": everything[:, LENGTH - 1 : LENGTH],
        "decode": everything[:, LENGTH - 1 :],
        "generate": everything[:, LENGTH - 1 : -1],
    }

    print(f"Relative RMS error against Transformers {transformers.__version__}")
    for kernels in ("tuned", "plain"):
        runner = Runner(
            oracle.cached_folder(oracle.GPT2_SMALL), this_cpu()["usable_cores"], kernels
        )
        for phase, logits in expected.items():
            new_tokens = NEW_TOKENS if phase in ("decode", "generate") else 0
            raw = runner.logits(
                work(phase, LENGTH, len(TEXTS), new_tokens), prompts.ravel().tolist()
            )
            actual = np.frombuffer(raw, np.float32).reshape(logits.shape)
            same = (actual.argmax(-1) == logits.argmax(-1)).mean()
            error = oracle.logit_error(actual, logits)
            print(f"  {kernels:6} {phase:9} {error:.1e}   {same:.0%} of greedy choices agree")


if __name__ == "__main__":
    main()
