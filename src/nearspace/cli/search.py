"""`nearspace search`: neighbors within a file, or a join of one file against another."""

import itertools
import math
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Annotated

import numpy as np
from typer import Option

from nearspace._jit import Array
from nearspace.cli.items import Items, explain_radius
from nearspace.cli.output import Output
from nearspace.cli.reasons import Reasons
from nearspace.cli.sites import Engine, Scheduler, Sites, opened
from nearspace.cli.source import DataFile, Source
from nearspace.cli.terminal import say
from nearspace.index import NOTHING, Found, MatchStream, likeliest
from nearspace.search.arguments import checked_epsilon, checked_k, checked_radii
from nearspace.tables.table import counted

_USUAL_K = 10


def search(
    data: DataFile,
    output: Output,
    source: Source,
    engine: Engine,
    queries: Annotated[
        Path | None,
        Option("--queries", "-q", metavar="FILE", help="Find neighbors for these rows."),
    ] = None,
    k: Annotated[
        int | None,
        Option("-k", metavar="N", min=1, help="Neighbors for each query: 10 by default."),
    ] = None,
    radius: Annotated[
        float | None, Option("--radius", "-r", metavar="R", help="List what lies within R.")
    ] = None,
    closest: Annotated[
        int | None, Option(metavar="N", min=1, help="List the N most alike pairs of all.")
    ] = None,
    explain: Annotated[
        bool,
        Option(
            "--explain",
            help="Say which columns make each distance, and if the match survives other scalings.",
        ),
    ] = False,
    epsilon: Annotated[
        float, Option(metavar="E", help="Accept neighbors up to 1 + E times too far, for speed.")
    ] = 0.0,
    scheduler: Scheduler = None,
) -> None:
    """Find each row's nearest rows, in the same file or for those of another.

    Writes query, rank, neighbor, distance and tied. Rows are numbered from 0. A tied neighbor is
    just as near as one that was left out, and a query with no match has a row with no neighbor.
    DATA may be a saved index.

    \b
    Examples:
      nearspace search customers.csv --closest 5 --explain
      nearspace search customers.csv -k 3 --ignore left --weight plan=2 -o alike.csv
      nearspace search words.txt --queries typos.txt -k 1 --radius 2
      nearspace search embeddings.npy --metric cosine -o neighbors.parquet
    """
    if closest and (k or radius is not None):
        raise ValueError("--closest takes the place of -k and --radius, so give only it")
    checked_radii(radius or 0)
    output.check(data, queries, engine.sample_queries)
    tally: Counter[str] = Counter()
    with opened(data, queries, source.for_radius(radius), engine, scheduler) as (sites, asked):
        explain_radius((sites.items.space if sites.items else sites.index).metric, radius)
        if explain and (sites.memory or scheduler):
            raise ValueError("--explain needs all the rows in memory, on one machine")
        blocks, items = _questions(sites, asked, checked_epsilon(epsilon)), asked or sites.items
        tally["unmatched"] = 0 if closest or not items else len(items.skipped)

        def rows_for(questions: MatchStream) -> Iterator[dict[str, Array]]:
            reasons = Reasons(questions, *next(sites.parts()), closest) if explain else None
            for found in _tallied(_answers(questions, k, radius, closest), tally):
                rows = _rows(found, questions, asked, sites)
                rows |= reasons.columns(found, not output.to_terminal) if reasons else {}
                yield rows if closest or not items else _with_skipped(rows, items)

        if closest and sites.memory:
            blocks = iter([likeliest(blocks, closest)])
        output.write(itertools.chain.from_iterable(map(rows_for, blocks)))
    if tally["tied"] and closest:
        say("more pairs are just as near as the last one; ask for more to see them")
    elif tally["tied"]:
        say(f"{counted(tally['tied'], 'query', 'queries')} had a tie for the last place")
    if tally["unmatched"]:
        say(f"{counted(tally['unmatched'], 'query', 'queries')} had no match")


def _questions(sites: Sites, asked: Items | None, epsilon: float) -> Iterator[MatchStream]:
    parts = sites.parts() if asked is None else [(asked.space, np.arange(len(asked.space)))]
    for space, ids in parts:
        yield MatchStream(sites.index, space, ids, asked is None, epsilon, say)


def _answers(
    questions: MatchStream, k: int | None, radius: float | None, closest: int | None
) -> Iterable[Found]:
    if questions.available < 1:
        raise ValueError("there is no row to compare with: give more rows, or --queries")
    if closest:
        return [questions.closest(closest)]
    if radius is None:
        k = checked_k(k or min(_USUAL_K, questions.available), questions.available, questions.own)
    elif k is None:
        return questions.within(radius)
    return questions.nearest(min(k, questions.available), math.inf if radius is None else radius)


def _tallied(answers: Iterable[Found], tally: Counter[str]) -> Iterator[Found]:
    for found in answers:
        tally["tied"] += len(np.unique(found.rows[found.tied]))
        tally["unmatched"] += int(np.count_nonzero(found.neighbors == NOTHING))
        yield found


def _rows(
    found: Found, questions: MatchStream, asked: Items | None, sites: Sites
) -> dict[str, Array]:
    unmatched, positions = found.neighbors == NOTHING, questions.ids[found.rows]
    queries = asked.rows[positions] if asked else sites.rows_of(positions)
    neighbors = sites.rows_of(found.neighbors)

    def if_matched(values: Array) -> Array:
        return np.ma.array(values, mask=unmatched) if unmatched.any() else values

    return {
        "query": queries,
        "rank": if_matched(found.ranks),
        "neighbor": if_matched(neighbors),
        "distance": if_matched(found.distances),
        **(asked or sites).names.at(queries, "query_"),
        **{name: if_matched(x) for name, x in sites.names.at(neighbors, "neighbor_").items()},
        "tied": found.tied,
    }


def _with_skipped(rows: dict[str, Array], queries: Items) -> dict[str, Array]:
    """Results, with an empty match in its place for each query that could not be used."""
    listed, skipped = rows["query"], queries.skipped
    if not len(skipped):
        return rows
    # A skipped row goes with the batch that has the next usable one, or with the last batch.
    following = queries.rows[queries.rows.searchsorted(skipped).clip(max=len(queries.rows) - 1)]
    skipped = skipped[(following >= listed[0]) & (following <= listed[-1])]
    places = listed.searchsorted(skipped)
    sources = np.insert(np.arange(len(listed)), places, -1)
    numbers = np.insert(listed, places, skipped)
    merged = {name: np.ma.masked_where(sources < 0, x[sources]) for name, x in rows.items()}
    own = {"query": numbers, "tied": rows["tied"][sources] & (sources >= 0)}
    return merged | own | queries.names.at(numbers, "query_")
