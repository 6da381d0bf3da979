"""The index, its planner, its changes and its file."""

from nearspace.index.index import Index

__all__ = ["Index"]
