"""Search to a stated recall, tuned and measured against exact search.

New queries walk a navigable graph: start at `method`. The sites' own neighbors come from `own`.
"""

from nearspace.approximate.method import Graph
from nearspace.approximate.recall import Recall
from nearspace.search.planner import register

register(Graph)

__all__ = ["Graph", "Recall"]
