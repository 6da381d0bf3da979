"""Euclidean and angular distances between sparse rows, from the columns that they share."""

import numpy as np

from nearspace._jit import Array, kernel
from nearspace._jit.vectors import load, reinterpret, store
from nearspace.metrics.bulk.tiles import Filler, Tile
from nearspace.metrics.sparse_rulers import ProductRuler
from nearspace.points.columns import Columns, by_column


@kernel
def _fill(ruler: ProductRuler, columns: Columns, tile: Tile, distances: Array) -> bool:
    gaps, queries = 0, ruler.queries
    for query in range(tile.top, tile.bottom):
        start = query * distances.shape[1]
        for site in range(tile.right):
            store(distances, start + site, 0.0)
        for term in range(queries.start(query), queries.start(query + 1)):
            column, ours = queries.at(term), ruler.direct.rows.query_amounts[term]
            for place in range(columns.start(column), columns.start(column + 1)):
                at = start + columns.row(place)
                theirs = reinterpret(columns.bits(place), np.float64)
                store(distances, at, load(distances, at, 0.0) + ours * theirs)
        for site in range(tile.right):
            distance = ruler.from_product(query, site, load(distances, start + site, 0.0))
            store(distances, start + site, distance)
            gaps |= np.int64(distance != distance)  # type: ignore[assignment]
    return gaps != 0


def product_filler(ruler: ProductRuler) -> Filler:
    columns = by_column(ruler.sites, ruler.direct.rows.site_amounts, len(ruler.spread))
    sites = len(ruler.site_squares)
    return Filler(lambda tile, out: _fill(ruler, columns, tile, out), 200_000 // sites + 1, sites)
