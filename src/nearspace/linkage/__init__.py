"""Record linkage: which rows, of two tables or of one, are the same thing."""

from nearspace.linkage.checks import Precision
from nearspace.linkage.groups import Groups, deduplicate
from nearspace.linkage.links import Links, match

__all__ = ["Groups", "Links", "Precision", "deduplicate", "match"]
