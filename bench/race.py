"""Measuring batchwell and its peers in turns, and noting the results."""

import os
from collections.abc import Callable
from dataclasses import dataclass, field
from statistics import median

ROUNDS = int(os.environ.get("BATCHWELL_BENCH_ROUNDS", "3"))

Measure = Callable[[], float]


@dataclass
class Peer:
    name: str
    measure: Measure
    target: float | None = None
    is_headline: bool = False


@dataclass
class Ratio:
    """How many times better batchwell was than a peer, in each round."""

    peer: str
    rounds: list[float]
    target: float | None
    is_headline: bool

    def __str__(self) -> str:
        ratio = f"{_short(median(self.rounds))}x {self.peer}{_spread(self.rounds, _short)}"
        if self.target is None:
            return ratio
        return f"{ratio}, {_verdict(median(self.rounds) >= self.target, f'{self.target:.3g}')}"


@dataclass
class Result:
    work: str
    unit: str
    rounds: list[float]
    ratios: list[Ratio] = field(default_factory=list)
    limit: float | None = None
    #: Whether the figure should reach the limit, instead of staying under it.
    is_floor: bool = False

    def figure(self) -> str:
        return self._amount(median(self.rounds))

    def comparisons(self) -> list[str]:
        if self.ratios:
            return list(map(str, self.ratios))
        parts = [_spread(self.rounds, self._amount).strip(" ()")]
        if self.limit is not None:
            middle, limit = median(self.rounds), self._amount(self.limit)
            is_met = middle >= self.limit if self.is_floor else middle <= self.limit
            parts.append(_verdict(is_met, limit if self.is_floor else f"under {limit}"))
        return [", ".join(filter(None, parts))]

    def _amount(self, value: float) -> str:
        if self.unit == "s":
            return f"{_short(1000 * value)} ms"
        if self.unit == "bytes":
            return f"{_short(value / 1e6)} MB"
        return f"{_short(value)}{'' if self.unit == '%' else ' '}{self.unit}"


RESULTS: list[Result] = []


def _short(value: float) -> str:
    if value >= 1e6:
        return f"{value / 1e6:.3g}M"
    return f"{float(f'{value:.3g}'):,g}" if value >= 10 else f"{value:.2f}"


def _spread(rounds: list[float], show: Callable[[float], str]) -> str:
    return "" if min(rounds) == max(rounds) else f" ({show(min(rounds))} to {show(max(rounds))})"


def _verdict(is_met: bool, target: str) -> str:
    return f"target {target}" if is_met else f"**misses {target}**"


def _note(result: Result) -> None:
    RESULTS.append(result)
    print(f"{result.work}: {result.figure()}", *result.comparisons(), sep="\n    ", flush=True)


def race(work: str, ours: Measure, *peers: Peer, unit: str = "rows/s") -> None:
    """Each round measures batchwell, then each peer, so a ratio's figures are close in time."""
    ours()
    rounds = [[ours(), *(peer.measure() for peer in peers)] for _ in range(ROUNDS)]
    power = 1 if unit.endswith("/s") else -1
    ratios = [
        Ratio(peer.name, [(r[0] / r[nth]) ** power for r in rounds], peer.target, peer.is_headline)
        for nth, peer in enumerate(peers, 1)
    ]
    _note(Result(work, unit, [figures[0] for figures in rounds], ratios))


def bound(work: str, ours: Measure, limit: float | None, unit: str, is_floor: bool = False) -> None:
    """A figure that has no peer, but may have a limit."""
    _note(Result(work, unit, [ours() for _ in range(ROUNDS)], limit=limit, is_floor=is_floor))


def best(*settings: Measure) -> Measure:
    """Of several ways to set a peer up, the one with the highest rate."""
    return max(settings, key=lambda measure: measure())


def agree(work: str, ours: object, theirs: object) -> None:
    if ours != theirs:
        raise SystemExit(f"{work}: batchwell served {ours!r:.200}, and its peer {theirs!r:.200}")
