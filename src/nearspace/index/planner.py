"""Every method by name, and the plan for the one that the user asked for."""

from nearspace import nets
from nearspace.search import planner
from nearspace.search.method import Method
from nearspace.search.planner import Plan, best_plan
from nearspace.space import Space

__all__ = ["METHODS", "Plan", "plan"]

METHODS: dict[str, type[Method]] = {kind.name: kind for kind in (*planner.METHODS, *nets.METHODS)}


def plan(space: Space, method: str, threads: int) -> Plan:
    if method == "auto":
        return best_plan(space, METHODS.values(), threads)
    if method not in METHODS:
        raise ValueError(f"there is no method {method!r}: use auto, {', '.join(METHODS)}")
    if objection := METHODS[method].objection(space):
        raise ValueError(f"method {method!r} cannot serve this data: {objection}")
    return Plan(method, "it was asked for")
