"""Search to a stated recall, tuned and measured against exact search.

Vectors are served by an inverted file (`ivf`), and other metrics by a navigable `graph`.
"""

from nearspace.approximate.graph import Graph
from nearspace.approximate.ivf import InvertedFile
from nearspace.approximate.recall import Recall
from nearspace.approximate.tuning import Approximate
from nearspace.search.planner import register

register(InvertedFile, Graph)

__all__ = ["Approximate", "Graph", "InvertedFile", "Recall"]
