"""Every site's own neighbors to a recall, with no index: cells of byte codes are joined in bulk."""

from nearspace.approximate.own.method import FEWEST_SITES, neighbors, suits

__all__ = ["FEWEST_SITES", "neighbors", "suits"]
