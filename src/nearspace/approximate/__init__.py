"""Search to a stated recall: a navigable graph that is tuned against exact search."""

from nearspace.approximate.method import Graph
from nearspace.approximate.recall import Recall

__all__ = ["Graph", "Recall"]
