"""Time us and the peers on the same work, check that the answers agree, and report the ratio."""

import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np

Work = Callable[[], Any]


@dataclass
class Race:
    """One row. `agree(ours, theirs)` raises, or returns False, if a peer's answer differs."""

    name: str
    ours: Work
    peers: dict[str, Work]
    target: float
    agree: Callable[[Any, Any], object] | None = None
    # A slow peer may do a stated fraction of the work: its time is divided by it.
    fractions: dict[str, float] = field(default_factory=dict)


Suite = Callable[[int], Iterator[Race]]  # takes the number of threads
SUITES: dict[str, Suite] = {}


def suite(function: Suite) -> Suite:
    """Register a generator of races under its own name. Set-up between races is not timed."""
    SUITES[function.__name__] = function
    return function


def best_time(work: Work, budget: float) -> tuple[float, Any]:
    """The shortest of up to seven runs that fit the budget in seconds, and the answer."""
    times: list[float] = []
    while len(times) < 7 and sum(times) < budget:
        start = time.perf_counter()
        answer = work()
        times.append(time.perf_counter() - start)
    return min(times), answer


def run(race: Race, budget: float) -> dict[str, Any]:
    race.ours()  # compiles
    ours, answer = best_time(race.ours, budget)
    peers, differing = {}, []
    for name, work in race.peers.items():
        seconds, theirs = best_time(work, budget)
        peers[name] = seconds / race.fractions.get(name, 1.0)
        try:
            verdict = race.agree(answer, theirs) if race.agree else None
        except AssertionError:
            verdict = False
        if verdict is not None and not verdict:
            differing.append(name)
    ratio = min(peers.values()) / ours
    facts = {"name": race.name, "ours": ours, "peers": peers, "differing": differing}
    return facts | {"ratio": ratio, "target": race.target}


def same_distances(ours: Any, theirs: Any, tolerance: float = 1e-9) -> bool:
    """For results that start with a matrix of distances. A peer may have answered fewer rows."""
    theirs = np.asarray(theirs[0]).reshape(len(theirs[0]), -1)
    ours = ours[0][: len(theirs)]
    return bool(np.allclose(ours, theirs, rtol=tolerance, atol=tolerance * ours.max()))
