"""Search to a stated recall, tuned and measured against exact search.

New queries walk a navigable graph: start at `graph`. Own neighbors come from `knn_graph`.
"""

from nearspace.approximate.graph import Graph
from nearspace.approximate.tuning import Recall
from nearspace.search.planner import register

register(Graph)

__all__ = ["Graph", "Recall"]
