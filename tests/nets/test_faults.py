"""Whichever distance turns out NaN, the error names the rows that it was measured between."""

import math
import re

import numpy as np
import pytest

import nearspace as ns
from nearspace.nets.farthest import lazy
from nearspace.space import Space

SOME = np.arange(5, 300, 2)
CALLS = {
    "assignment": lambda space: ns.greedy(space, 20).assignment,
    "starts": lambda space: ns.greedy(space, 160, start=SOME),
    "full order": lambda space: ns.greedy(space),
    "covering": lambda space: ns.nets.is_covering(space, SOME, 1),
    "packing": lambda space: ns.nets.is_packing(space, SOME, 1),
    "duplicates": lambda space: ns.nets.duplicates(space, radius=0.01),
    "radius": lambda space: ns.nets.suggest_radius(space),
    "spanning": ns.spanning_tree,
}


class Failing:
    """The distance between numbers, until it has been called so many times: then one pair fails."""

    def __init__(self):
        self.sound, self.calls, self.pair = math.inf, 0, None

    def __call__(self, a, b):
        self.calls += 1
        if self.calls > self.sound and self.pair is None:
            self.pair = {a, b}
        return math.nan if {a, b} == self.pair else abs(a - b)


def failing_space(data, sound=math.inf):
    """The count begins once the function has passed its checks as a metric."""
    space = Space.of(data, ns.metrics.declare(metric := Failing()))
    metric.sound, metric.calls = sound, 0
    return space, metric


def check_rows(call, data):
    (space, whole), messages = failing_space(data), []
    call(space)
    for sound in np.linspace(0, whole.calls - 1, 12).astype(int):
        space, metric = failing_space(data, sound)
        try:
            call(space)
        except ValueError as error:
            messages.append((str(error), metric.pair))
    assert messages
    for message, pair in messages:
        assert {data[int(row)] for row in re.findall(r"row (\d+)", message)} == pair


@pytest.mark.parametrize("name", CALLS)
def test_a_faulty_distance_names_its_rows(monkeypatch, name):
    monkeypatch.setattr(lazy, "_BATCH", 100)
    random = np.random.default_rng(0)
    check_rows(CALLS[name], random.choice(random.random(900), 400).tolist())


@pytest.mark.parametrize("method", ["navigating_net", "clarkson", "karger_ruhl", "greedy_tree"])
def test_so_does_one_met_while_an_index_is_built(method):
    random = np.random.default_rng(0)
    data = random.choice(random.random(600), 300).tolist()
    check_rows(lambda space: ns.Index(space, method=method), data)
