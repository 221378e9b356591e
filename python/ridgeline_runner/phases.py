"""Defines each phase, as Ridgeline's own engine does."""

import time
from dataclasses import dataclass

from ridgeline_runner.runner import Runner, Tensor


@dataclass(frozen=True)
class Work:
    phase: str
    sequence_length: int
    batch_size: int
    new_tokens: int
    cached_tokens: int

    @property
    def prompt_end(self) -> int:
        return self.cached_tokens + self.sequence_length


class Trial:
    """One case, whose untimed part is done."""

    def __init__(self, runner: Runner, work: Work, tokens: list[int]) -> None:
        self.runner, self.work = runner, work
        length = len(tokens) // work.batch_size
        self.rows = [tokens[start : start + length] for start in range(0, len(tokens), length)]
        self.prompt = self._columns(work.cached_tokens, work.prompt_end)
        runner.rewind(0)
        runner.set_training(work.phase == "train")
        if work.cached_tokens > 0:
            self._extend(self._columns(0, work.cached_tokens))
        if work.phase == "decode":
            self.first = runner.choose(self._extend(self.prompt))

    def run(self) -> float:
        """Gives its seconds."""
        runner, work = self.runner, self.work
        runner.rewind(work.prompt_end if work.phase == "decode" else work.cached_tokens)
        runner.synchronize()
        runner.take_peak_memory()
        start = time.perf_counter()
        if work.phase == "forward":
            self._forward()
        elif work.phase == "train":
            runner.train(self.prompt)
        elif work.phase == "prefill":
            self._extend(self.prompt)
        elif work.phase == "decode":
            self._steps(self.first, work.new_tokens)
        else:
            first = runner.choose(self._extend(self._columns(0, work.prompt_end)))
            self._steps(first, work.new_tokens - 1).tolist()
        runner.synchronize()
        return time.perf_counter() - start

    def score(self) -> list[list[float]]:
        """The logits of the first row at each position, and then those of the last row."""
        runner, work = self.runner, self.work
        if work.phase in ("forward", "train"):
            logits = self._forward()
            return [one for row in (0, -1) for one in logits[row].tolist()]
        runner.rewind(work.cached_tokens)
        steps = [self._ends(self._extend(self.prompt))]
        if work.phase == "decode":  # Every timed run but the first follows such a cut.
            self._steps(self.first, 1)
            runner.rewind(work.prompt_end)
        for at in range(work.prompt_end, work.prompt_end + work.new_tokens):
            steps.append(self._ends(self._extend(self._columns(at, at + 1))))
        return [step[end] for end in (0, 1) for step in steps]

    @staticmethod
    def _ends(logits: Tensor) -> list[list[float]]:
        return [logits[0].tolist(), logits[-1].tolist()]

    def _columns(self, start: int, end: int) -> Tensor:
        return self.runner.tensor([row[start:end] for row in self.rows])

    def _forward(self) -> Tensor:
        wanted = self.work.batch_size, self.work.sequence_length
        return _confirmed(self.runner.forward(self.prompt), wanted, "forward")

    def _extend(self, tokens: Tensor) -> Tensor:
        return _confirmed(self.runner.extend(tokens), (self.work.batch_size,), "extend")

    def _steps(self, tokens: Tensor, count: int) -> Tensor:
        for _ in range(count):
            tokens = self.runner.choose(self._extend(tokens))
        return tokens


def _confirmed(logits: Tensor, wanted: tuple[int, ...], method: str) -> Tensor:
    if tuple(logits.shape[:-1]) != wanted:
        raise ValueError(f"{method} gave logits of {tuple(logits.shape)}, for tokens of {wanted}")
    return logits
