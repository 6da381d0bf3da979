"""`nearspace search`: neighbors within a file, or a join of one file against another."""

import itertools
import math
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Annotated

import numpy as np

from nearspace import Array
from nearspace.cli.items import Items, with_cells
from nearspace.cli.options import Option
from nearspace.cli.output import Output, WithColumns, say, speed
from nearspace.cli.sites import Engine, Filters, Sites, opened
from nearspace.cli.source import DataFile, Source, radius_option
from nearspace.index import NOTHING, Found, MatchStream, Reasons, likeliest
from nearspace.io import Batch
from nearspace.text import counted

_USUAL_K = 10


def search(
    data: DataFile,
    output: Output,
    source: Source,
    filters: Filters,
    engine: Engine,
    queries: Annotated[
        Path | None,
        Option("--queries", "-q", metavar="FILE", help="Find neighbors for these rows."),
    ] = None,
    k: Annotated[
        int | None,
        Option("-k", metavar="N", min=1, help="Neighbors for each query: 10 by default."),
    ] = None,
    radius: Annotated[float | None, radius_option("List what lies within R.")] = None,
    min_similarity: Annotated[
        float | None,
        Option(metavar="S", help="In place of a radius: a least cosine, product or Tanimoto."),
    ] = None,
    closest: Annotated[
        int | None, Option(metavar="N", min=1, help="List the N most alike pairs of all.")
    ] = None,
    count: Annotated[
        bool, Option("--count", help="Count the rows within the radius, and list none.")
    ] = False,
    one_to_one: Annotated[
        bool,
        Option(
            "--one-to-one", help="Give each query a row of its own, at the least total distance."
        ),
    ] = False,
    with_columns: WithColumns = False,
    explain: Annotated[
        bool,
        Option(
            "--explain",
            help="Say which columns make each distance, and if the match survives other scalings.",
        ),
    ] = False,
    epsilon: Annotated[float, speed("Accept neighbors up to 1 + E times too far.", "E")] = 0.0,
) -> None:
    """Find each row's nearest rows, in this file or another.

    Writes query, rank, neighbor, distance and tied. Rows are numbered from 0. A tied neighbor is
    just as near as one that was left out, and a query with no match has a row with no neighbor.
    A metric that has a similarity, such as cosine, adds that column. DATA may be a saved index.

    \b
    Examples:
      nearspace search customers.csv --closest 5 --explain
      nearspace search customers.csv --ignore left --weight plan=2 -o alike.csv
      nearspace search words.txt --queries typos.txt -k 1 --radius 2
      nearspace search shops.csv --queries homes.csv --radius 2km --count
      nearspace search controls.csv --queries treated.csv --one-to-one --same sex
      nearspace search embeddings.npy --metric cosine -o neighbors.parquet
    """
    limited = radius is not None or min_similarity is not None
    if radius is not None and min_similarity is not None:
        raise ValueError("--min-similarity takes the place of --radius, so give only one")
    if closest and (k or limited):
        raise ValueError("--closest takes the place of -k and --radius, so give only it")
    if count and (not limited or k or closest or one_to_one or explain):
        raise ValueError("--count takes a --radius, and no option about the rows to list")
    if one_to_one and (not queries or k or closest):
        raise ValueError("--one-to-one takes --queries, and neither -k nor --closest")
    output.check(data, queries, engine.sample_queries, filters.among)
    tally: Counter[str] = Counter()
    with opened(data, queries, source, engine, filters, radius, with_columns) as sites:
        if explain and (sites.memory or engine.scheduler):
            raise ValueError("--explain needs all the rows in memory, on one machine")
        streams, items = _streams(sites, epsilon), sites.asked or sites.items
        tally["unmatched"] = 0 if closest or not items else len(items.skipped)

        def batches(stream: MatchStream) -> Iterator[Batch]:
            limit = radius if min_similarity is None else stream.radius_for(min_similarity)
            if not len(stream.queries):  # none could be used
                none = np.zeros(0, np.int64)
                found = Found(none, none, none, none.astype(float), none.astype(bool))
                yield {"query": none, "count": none} if count else _rows(found, stream, sites)
            elif count:
                numbers, names = _queries(sites, stream.ids)
                yield {"query": numbers, **names, "count": stream.counts(limit or 0)}
            else:
                reasons = Reasons(stream, *next(sites.parts()), closest) if explain else None
                for found in _answers(stream, k, limit, closest, one_to_one):
                    tally["tied"] += len(np.unique(found.rows[found.tied]))
                    tally["unmatched"] += int(np.count_nonzero(found.neighbors == NOTHING))
                    why = reasons.columns(found, not output.to_terminal) if reasons else {}
                    yield _rows(found, stream, sites) | why

        def finished(rows: Batch) -> Batch:
            rows = rows if closest or not items else _with_skipped(rows, items)
            for side, file in ("query", items), ("neighbor", sites.items):
                if with_columns and file and side in rows:
                    rows = with_cells(rows, file.contents, rows[side], f"{side}_")
            return rows

        if closest and sites.memory:
            streams = iter([likeliest(streams, closest)])
        output.write(map(finished, itertools.chain.from_iterable(map(batches, streams))))
    if tally["tied"] and closest:
        say("more pairs are just as near as the last one; ask for more to see them")
    elif tally["tied"]:
        say(f"{counted(tally['tied'], 'query', 'queries')} had a tie for the last place")
    if tally["unmatched"]:
        say(f"{counted(tally['unmatched'], 'query', 'queries')} had no match")


def _streams(sites: Sites, epsilon: float) -> Iterator[MatchStream]:
    asked = sites.asked
    parts = sites.parts() if asked is None else [(asked.space, np.arange(len(asked.space)))]
    for space, ids in parts:
        yield MatchStream(sites.index, space, ids, asked is None, epsilon, say, sites.limits)


def _answers(
    stream: MatchStream, k: int | None, radius: float | None, closest: int | None, one_to_one: bool
) -> Iterable[Found]:
    if stream.available < 1:
        raise ValueError("there is no row to compare with: give more rows, or --queries")
    if closest:
        return [stream.closest(closest)]
    if one_to_one:
        return [stream.one_to_one(math.inf if radius is None else radius)]
    if k is None and radius is not None:
        return stream.within(radius)
    return stream.nearest(k or min(_USUAL_K, stream.available), radius)


def _queries(sites: Sites, ids: Array) -> tuple[Array, Batch]:
    """The row numbers of the queries with these ids, and their names."""
    rows = sites.asked.rows[ids] if sites.asked else sites.rows_of(ids)
    return rows, (sites.asked or sites).names.at(rows, "query_")


def _rows(found: Found, stream: MatchStream, sites: Sites) -> dict[str, Array]:
    queries, names = _queries(sites, stream.ids[found.rows])
    neighbors, unmatched = sites.rows_of(found.neighbors), found.neighbors == NOTHING

    def if_matched(values: Array) -> Array:
        return np.ma.array(values, mask=unmatched) if unmatched.any() else values

    similar = {}
    if stream.index.metric.similarity_at_zero is not None:
        similar["similarity"] = if_matched(stream.similarities(found))
    return {
        "query": queries,
        "rank": if_matched(found.ranks),
        "neighbor": if_matched(neighbors),
        "distance": if_matched(found.distances),
        **similar,
        **names,
        **{name: if_matched(x) for name, x in sites.names.at(neighbors, "neighbor_").items()},
        "tied": found.tied,
    }


def _with_skipped(rows: Batch, queries: Items) -> Batch:
    """Results, with an empty match in its place for each query that could not be used."""
    listed, skipped = rows["query"], queries.skipped
    if not len(skipped):
        return rows
    if len(listed):  # a skipped row goes with the batch that has the next usable one, or the last
        following = queries.rows.take(queries.rows.searchsorted(skipped), mode="clip")
        skipped = skipped[(following >= listed[0]) & (following <= listed[-1])]
    else:
        rows = {name: np.zeros(1, values.dtype) for name, values in rows.items()}
    places = listed.searchsorted(skipped)
    sources = np.insert(np.arange(len(listed)), places, -1)
    numbers = np.insert(listed, places, skipped)
    merged = {name: np.ma.masked_where(sources < 0, x[sources]) for name, x in rows.items()}
    untied = {"tied": merged["tied"].filled(False)} if "tied" in rows else {}
    return merged | {"query": numbers} | queries.names.at(numbers, "query_") | untied
