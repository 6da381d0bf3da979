"""Every site's own neighbors to a recall, with no index: cells of byte codes are joined in bulk.

`method` plans and checks. `search` runs one pass: `cells` says who meets whom, `join` fills the
`shortlists` from a `panel` of `codes`, and `measuring` turns them into true distances.
"""

from nearspace.approximate.own.method import FEWEST_SITES, neighbors, suits

__all__ = ["FEWEST_SITES", "neighbors", "suits"]
