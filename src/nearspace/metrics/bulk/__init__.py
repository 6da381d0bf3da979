"""Measure one query against many sites at once, one site in each lane or bit of a vector."""
