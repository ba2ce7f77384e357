"""Time contenders side by side, and hold them to the same answer.

A module in `rows/` has one function, `rows(work)`, which gets an empty folder and yields `Row`s.
Each row is measured while the generator is paused, so `with` blocks around a yield stay open.
"""

import statistics
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

OURS = "toolcall"


@dataclass
class Row:
    name: str
    contenders: Mapping[str, Callable[[], object]]
    """Each does the work once. Ours is named `OURS`; the others are peers and floors."""
    targets: Mapping[str, float] = field(default_factory=dict)
    """For a contender, the least that (its time / our time) should be. "At most 1.15x" is
    `1 / 1.15`. The others are shown for comparison."""
    answer: Callable[[str, object], object] = lambda name, result: result
    """Reduces a contender's result to what all must agree on. It is not timed."""
    rounds: int = 15
    cost: Callable[[object], float] | None = None
    """For a row that does its own measuring: the cost of a result, in `unit`."""
    unit: str = "s"
    pause: float = 0
    """Seconds to sleep before each sample, which is then a single run, as an agent calls."""


def measure(row):
    """Return each contender's median cost of one run."""
    results = {name: run() for name, run in row.contenders.items()}
    answers = {name: row.answer(name, result) for name, result in results.items()}
    for name, answer in answers.items():
        if answer != answers[OURS]:
            raise AssertionError(
                f"{row.name}: {name} gave {answer!r:.300}, {OURS} gave {answers[OURS]!r:.300}"
            )
    if row.cost:
        return {name: row.cost(result) for name, result in results.items()}
    del results, answers

    # A sample lasts about 20 ms, so that the clock's own cost does not count.
    repeats = {name: 1 if row.pause else _repeats(run) for name, run in row.contenders.items()}
    samples = {name: [] for name in row.contenders}
    order = [*row.contenders]
    for _ in range(row.rounds):
        for name in order:
            time.sleep(row.pause)
            samples[name].append(_time(row.contenders[name], repeats[name]))
        order = order[1:] + order[:1]
    return {name: statistics.median(times) for name, times in samples.items()}


def _repeats(run):
    once = _time(run, 1)
    return 1 if once > 0.01 else max(1, int(0.02 / _time(run, 3)))


def _time(run, repeats):
    start = time.perf_counter()
    for _ in range(repeats):
        run()
    return (time.perf_counter() - start) / repeats
