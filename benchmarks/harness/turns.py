"""Times contenders in turns, so that a slow spell of the machine touches them all."""

import time
from collections.abc import Callable, Mapping, Sequence
from statistics import median
from typing import Any

from harness.programs import SPIN_SECONDS


def take_turns(contenders: Mapping[str, Callable[[], Any]], rounds: int) -> dict[str, list[Any]]:
    """What each gave in each round. Every round starts with another."""
    names = list(contenders)
    figures: dict[str, list[Any]] = {name: [] for name in names}
    for turn in range(rounds):
        first = turn % len(names)
        for name in names[first:] + names[:first]:
            time.sleep(SPIN_SECONDS)
            figures[name].append(contenders[name]())
    return figures


def median_ratio(over: Sequence[float], under: Sequence[float]) -> float:
    return median(a / b for a, b in zip(over, under, strict=True))


def seconds_of(work: Callable[[], Any]) -> float:
    start = time.perf_counter()
    result = work()
    seconds = time.perf_counter() - start
    del result  # Freeing it is not timed.
    return seconds
