"""Users' data, checked and stored in a form that kernels can read."""

from nearspace.points.base import Points
from nearspace.points.bits import Bits
from nearspace.points.dense import Dense, read_dense
from nearspace.points.objects import Objects

__all__ = ["Bits", "Dense", "Objects", "Points", "read_dense"]
