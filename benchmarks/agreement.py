"""Sets other engines' rows beside llama-bench of the same build, and beside a plain timing loop."""

import argparse
import json

from harness.beside import declare_peers
from harness.programs import describe, scratch_database, this_cpu

SWEEP = {
    "models": "HuggingFaceTB/SmolLM2-135M-Instruct",
    "phases": ["prefill", "decode"],
    "sequence_lengths": 128,
    "batch_sizes": 1,
    "new_tokens": 16,
}
PAIRS = [("llama-bench", "llama.flash", "q8_0"), ("loop", "transformers", "fp32")]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=30)
    measure = {"warmup": 1, "runs": parser.parse_args().rounds}
    print(describe(this_cpu()))
    with scratch_database() as database:
        for theirs, ours, precision in PAIRS:
            keys = {"engines": [theirs, ours], "precisions": precision, "measure": measure}
            file = database.folder / "sweep.yaml"
            file.write_text(json.dumps(SWEEP | keys))
            engines = declare_peers(database.folder, file.read_text())
            database.rows("submit", str(file), "--engines", str(engines))
            for pair in database.rows("compare", f"engine={theirs}", f"engine={ours}"):
                print(f"{pair['phase']}: {ours} takes {pair['ratio']:.3f} of {theirs} ", end="")
                print(f"({pair['ratio_low']:.3f} to {pair['ratio_high']:.3f})", flush=True)


if __name__ == "__main__":
    main()
