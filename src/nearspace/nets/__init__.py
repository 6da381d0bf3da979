"""The greedy order, nets, spanning trees, and the search structures built on them."""

from nearspace.nets.duplicates import Duplicates, duplicates, exact_copies, suggest_radius
from nearspace.nets.farthest import GreedyOrder, greedy
from nearspace.nets.greedy_tree import GreedyTree
from nearspace.nets.navigating import NavigatingNet
from nearspace.nets.random_pivots import Clarkson, KargerRuhl
from nearspace.nets.spanning import spanning_tree
from nearspace.nets.verify import Centers, Check, is_covering, is_net, is_packing, k_center
from nearspace.search.planner import register

__all__ = [
    "Centers",
    "Check",
    "Duplicates",
    "GreedyOrder",
    "duplicates",
    "exact_copies",
    "greedy",
    "is_covering",
    "is_net",
    "is_packing",
    "k_center",
    "spanning_tree",
    "suggest_radius",
]

register(GreedyTree, Clarkson, KargerRuhl, NavigatingNet)
