"""Record linkage: which rows, of two tables or of one, are the same thing."""

from nearspace.linkage.checks import Precision
from nearspace.linkage.groups import (
    Groups,
    deduplicate,
    groups_in,
    holds_records,
    namesakes,
    tidied_names,
)
from nearspace.linkage.links import Links, joined_names, links_between, match

__all__ = [
    "Groups",
    "Links",
    "Precision",
    "deduplicate",
    "groups_in",
    "holds_records",
    "joined_names",
    "links_between",
    "match",
    "namesakes",
    "tidied_names",
]
