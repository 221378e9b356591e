"""Fits `predict`'s three constants to published cards, and finds its error with each left out."""

import csv
import math
from dataclasses import dataclass
from itertools import product
from statistics import fmean, geometric_mean, median

from harness.programs import ROOT, Database, Row, scratch_database

CASES = {
    "decode": ("--phase", "decode", "--sequence-length", "1", "--new-tokens", "128"),
    "prefill": ("--phase", "prefill", "--sequence-length", "512"),
}
ENDLESS, NO_TIME = 1e12, 1e-6


@dataclass
class Card:
    name: str
    gflops: float
    bandwidth: float
    seconds: dict[str, float]  # By the case.


def read_cards() -> list[Card]:
    with (ROOT / "benchmarks" / "published-cards.csv").open() as file:
        return [
            Card(
                row["device"],
                1000 * float(row["fp16_tflops"]),
                float(row["gb_per_s"]),
                {"decode": 1 / float(row["tg128"]), "prefill": 512 / float(row["pp512"])},
            )
            for row in csv.DictReader(file)
        ]


class Model:
    """`predict`'s own costs, with any constants."""

    def __init__(self, database: Database) -> None:
        self.database = database
        self.launches = {case: self.floor(case, ENDLESS, ENDLESS, 1e6) for case in CASES}
        self.gigabytes = self.floor("decode", ENDLESS, 1, NO_TIME)

    def predict(self, case: str, gflops: float, bandwidth: float, *flags: str) -> Row:
        card = "--gflops", str(gflops), "--bandwidth", str(bandwidth)
        model = "--model", "llama-2-7b", "--precision", "q4_0"
        return self.database.rows("predict", *model, *CASES[case], *card, *flags)[0]

    def floor(self, case: str, gflops: float, bandwidth: float, launch_us: float) -> float:
        return float(
            self.predict(case, gflops, bandwidth, "--launch-us", str(launch_us))["floor_s"]
        )

    def step(self, card: Card, share: float, launch: float) -> float:
        return self.gigabytes / (share * card.bandwidth) + self.launches["decode"] * launch

    def prefill(self, card: Card, share: float, launch: float, compute: float) -> float:
        work = self.floor("prefill", compute * card.gflops, share * card.bandwidth, NO_TIME)
        return work + self.launches["prefill"] * launch

    def fit_decode(self, cards: list[Card]) -> tuple[float, float]:
        """By the least absolute errors of the logarithms, as a published figure may be wrong."""
        grid = product((share / 100 for share in range(50, 101)), (us / 1e7 for us in range(200)))
        return min(
            grid,
            key=lambda pair: sum(
                abs(math.log(self.step(card, *pair) / card.seconds["decode"])) for card in cards
            ),
        )

    def compute_share(self, card: Card, share: float, launch: float) -> float:
        compute = 0.5
        for _ in range(3):  # A prefill's time is nearly inverse to it.
            compute *= self.prefill(card, share, launch, compute) / card.seconds["prefill"]
        return compute

    def fit(self, cards: list[Card]) -> tuple[float, float, float]:
        pair = self.fit_decode(cards)
        return *pair, geometric_mean(self.compute_share(card, *pair) for card in cards)


def print_errors(title: str, ratios: dict[str, float]) -> None:
    errors = {name: abs(ratio - 1) for name, ratio in ratios.items()}
    worst = max(errors, key=lambda name: errors[name])
    spread = math.sqrt(fmean(math.log(ratio) ** 2 for ratio in ratios.values()))
    print(f"{title}: median {median(errors.values()):.0%}, ", end="")
    print(f"worst {errors[worst]:.0%} ({worst}), spread {spread:.2f}")


def main() -> None:
    cards = read_cards()
    with scratch_database() as database:
        model = Model(database)
        share, launch, compute = model.fit(cards)
        print(f"{share:.2f} of the bandwidth, {compute:.2f} of the compute, ", end="")
        print(f"{1e6 * launch:.1f} µs a launch")
        print("Errors are of tokens a second.")
        fits = {
            card.name: model.fit([other for other in cards if other is not card]) for card in cards
        }
        for case in CASES:
            shipped = {
                card.name: model.predict(case, card.gflops, card.bandwidth) for card in cards
            }
            ratios = {
                card.name: card.seconds[case]
                / (
                    model.step(card, *fits[card.name][:2])
                    if case == "decode"
                    else model.prefill(card, *fits[card.name])
                )
                for card in cards
            }
            print_errors(f"{case}, each left out", ratios)
            print_errors(
                "  as shipped",
                {c.name: c.seconds[case] / shipped[c.name]["latency_s"] for c in cards},
            )
            print_errors(
                "  at 70% of the roof",
                {c.name: 0.7 * c.seconds[case] / shipped[c.name]["floor_s"] for c in cards},
            )
            reaches = {
                name: row["latency_high_s"] / row["latency_s"] for name, row in shipped.items()
            }
            held = sum(
                1 / reaches[name] <= ratio <= reaches[name] for name, ratio in ratios.items()
            )
            print(f"  intervals reach {median(reaches.values()):.2f}× each way, and hold {held}")


if __name__ == "__main__":
    main()
