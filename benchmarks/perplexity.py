"""Sets the perplexity of GGUF files beside llama.cpp's, on the same text."""

import argparse

from harness.llama import gguf_of, perplexity
from harness.programs import ROOT, Runner, this_cpu

TEXT = (ROOT / "model" / "text" / "quality.txt").read_text()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    models = ["openai-community/gpt2-medium", "HuggingFaceTB/SmolLM2-360M"]
    parser.add_argument("--models", nargs="+", default=models)
    parser.add_argument("--precisions", nargs="+", default=["q8_0", "q4_0", "q4_k_m"])
    arguments = parser.parse_args()
    threads = this_cpu()["usable_cores"]
    for model in arguments.models:
        for precision in arguments.precisions:
            file = gguf_of(model, precision)
            runner = Runner(str(file), threads, precision=precision, quality=True)
            (generated,) = runner.ask(type="generate", prompt=TEXT, new_tokens=1)
            theirs = perplexity(file, TEXT, len(generated["prompt_tokens"]))
            change = runner.perplexity / theirs - 1
            print(
                f"{model}, {precision}: {runner.perplexity:.2f}, llama {theirs:.2f}, {change:+.2%}"
            )
            if abs(change) > 0.01:
                exact = Runner(str(file), threads, precision="fp32", quality=True).perplexity
                print(f"  with the same weights and no rounding of activations: {exact:.2f}")


if __name__ == "__main__":
    main()
