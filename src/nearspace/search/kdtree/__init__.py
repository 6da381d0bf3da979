"""The k-d tree, for data of low intrinsic dimension."""

from nearspace.search.kdtree.tree import KDTree

__all__ = ["KDTree"]
