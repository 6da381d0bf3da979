"""Collectors, and the search methods that need no net."""
