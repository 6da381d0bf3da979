"""Every method by name, and the plan for the one that the user asked for."""

from typing import Any

import numpy as np

from nearspace.approximate.method import EXACT, Graph
from nearspace.approximate.recall import queries_needed
from nearspace.search.method import Method
from nearspace.search.planner import Plan, best_plan
from nearspace.space import Space

__all__ = ["METHODS", "Plan", "plan", "plan_for_recall", "with_recall"]

METHODS: dict[str, type[Method]] = {**EXACT, Graph.name: Graph}


def plan(space: Space, method: str, threads: int) -> Plan:
    if method == "auto":
        return best_plan(space, METHODS.values(), threads)
    if method not in METHODS:
        raise ValueError(f"there is no method {method!r}: use auto, {', '.join(METHODS)}")
    if objection := METHODS[method].objection(space):
        raise ValueError(f"method {method!r} cannot serve this data: {objection}")
    return Plan(method, "it was asked for")


def with_recall(
    space: Space, method: str, recall: float | None, sample_queries: Any
) -> tuple[str, dict[str, Any]]:
    """The method and its options that serve this request. `space` reads the queries."""
    if recall is None:
        if method == Graph.name or sample_queries is not None:
            raise ValueError("a graph and sample queries need a target, such as recall=0.95")
        return method, {}
    if not 0 < recall <= 1:
        raise ValueError(f"recall must be above 0 and at most 1, such as 0.95, not {recall}")
    if method not in ("auto", Graph.name):
        raise ValueError(f"method {method!r} is exact, so it takes no recall")
    if recall == 1:
        return "auto", {}
    sample = None
    if sample_queries is not None:
        queries = Space(space.read(sample_queries), space.metric)
        if len(queries) < (needed := queries_needed(recall)):
            raise ValueError(
                f"{len(queries)} sample queries cannot show a recall of {recall}: "
                f"pass at least {needed}, and 1,000 if you can"
            )
        sample = queries.take(np.arange(len(queries))).sample(2000).points
    return Graph.name, {"recall": float(recall), "sample": sample, "insist": method == Graph.name}


def plan_for_recall(built: Method, recall: float) -> Plan:
    """Whether a graph pays is known only once it has been tried."""
    if isinstance(built, Graph):
        return Plan(built.name, f"asked for recall {recall}, it measured {built.recall}")
    return Plan(built.name, f"it is exact, and no graph is faster here at recall {recall}")
