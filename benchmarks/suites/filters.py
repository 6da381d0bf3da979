"""Filtered search, beside faiss with an `IDSelector` and beside an index for each tenant."""

import functools

import numpy as np

import nearspace as ns
from benchmarks import data
from benchmarks.harness import Race, same_distances, suite
from benchmarks.suites.recall import SETS, K, least_effort, recall_of

SHARES = 0.5, 0.05, 0.001
CALLS = 300  # of one query each
TENANTS = 1000


def masks(count):
    return ((share, np.random.default_rng(0).random(count) < share) for share in SHARES)


def selectors(mask):
    """A flat index reads only the ids of an array, and tests every id against a bitmap."""
    import faiss

    return {
        "bitmap": faiss.IDSelectorBitmap(np.packbits(mask, bitorder="little")),
        "array": faiss.IDSelectorArray(np.flatnonzero(mask)),
    }


def in_calls(search, queries):
    return [search(query[None]) for query in queries[:CALLS]]


def afresh(index, search):
    """As with a filter that the index has not met."""
    for segment in index._snapshot.segments:
        segment.subsets.clear()
    return search()


def races(name, index, mask, queries, peers, fraction=1.0, agree=None):
    among = mask if mask.mean() > 1 / 64 else np.flatnonzero(mask)  # whichever is smaller
    ours, few = functools.partial(index.knn, k=K, among=among), int(len(queries) * fraction)
    batch = {peer: functools.partial(search, queries[:few]) for peer, search in peers.items()}
    calls = {peer: functools.partial(in_calls, search, queries) for peer, search in peers.items()}
    fractions, all_at_once = dict.fromkeys(peers, fraction), functools.partial(ours, queries)
    new = functools.partial(afresh, index, all_at_once)
    yield Race(f"{name}, a batch, a new filter", new, batch, 2, agree, fractions)
    yield Race(f"{name}, a batch", all_at_once, batch, 2, agree, fractions)
    yield Race(f"{name}, one query a call", lambda: in_calls(ours, queries), calls, 2)
    each_new = functools.partial(in_calls, lambda row: afresh(index, lambda: ours(row)), queries)
    yield Race(f"{name}, one query a call, each a new filter", each_new, calls, 2)


@suite
def filters(threads):
    import faiss

    faiss.omp_set_num_threads(threads)
    sites, queries = SETS["sentence embeddings"]()
    index, flat = ns.Index(sites, threads=threads), faiss.IndexFlatL2(sites.shape[1])
    flat.add(sites)
    for share, mask in masks(len(sites)):
        peers = {
            f"faiss {kind}": functools.partial(
                flat.search, k=K, params=faiss.SearchParameters(sel=selector)
            )
            for kind, selector in selectors(mask).items()
        }
        yield from races(
            f"exact, {share:.1%} allowed",
            *(index, mask, queries, peers, 0.1 if share > 0.1 else 1),
            lambda ours, theirs: same_distances(ours, [np.sqrt(theirs[0])], 1e-4),
        )


@suite
def filters_to_a_recall(threads):
    import faiss

    faiss.omp_set_num_threads(threads)
    sites, queries = SETS["sentence embeddings"]()
    index = ns.Index(sites, threads=threads, recall=0.95)
    graph = faiss.IndexHNSWFlat(sites.shape[1], 32)
    graph.add(sites)
    for share, mask in masks(len(sites)):
        selector, sample = selectors(mask)["bitmap"], queries[:CALLS]
        true = ns.Index(sites[mask]).knn(sample, k=K).distances

        def search(rows, effort, selector=selector):
            options = faiss.SearchParametersHNSW(sel=selector, efSearch=effort)
            return graph.search(rows, K, params=options)[1]

        def recall_at(effort, sample=sample, true=true, search=search):
            return recall_of(search(sample, effort), sites, sample, true)

        ours = recall_of(index.knn(sample, k=K, among=mask).indices, sites, sample, true)
        effort = least_effort(recall_at, min(ours, 0.99))
        name = f"{share:.1%} allowed, recall {ours:.3f} against {recall_at(effort):.3f}"
        peers = {"faiss HNSW": functools.partial(search, effort=effort)}
        yield from races(name, index, mask, queries, peers, CALLS / len(queries))


def tenant_races(name, sites, queries, threads):
    rng = np.random.default_rng(0)
    owners, asking = (
        rng.integers(TENANTS, size=len(sites)),
        rng.integers(TENANTS, size=len(queries)),
    )
    index = ns.Index(sites, threads=threads, tags={"tenant": owners})
    apart = [ns.Index(sites[owners == tenant], threads=threads) for tenant in range(TENANTS)]
    for own in apart:
        _ = own.plan  # which builds it
        own.knn(queries[:2], k=K)
    groups = [(apart[tenant], queries[asking == tenant]) for tenant in np.unique(asking)]
    calls = list(zip(queries, asking.tolist(), strict=True))
    for when in "at first", "after 100 queries each":
        yield Race(
            f"{name}, {when}, a batch",
            lambda: index.knn(queries, k=K, same={"tenant": asking}),
            {"an index each": lambda: [own.knn(theirs, k=K) for own, theirs in groups]},
            1,
            lambda ours, theirs: same_distances(
                [ours.distances[np.argsort(asking, kind="stable")]],
                [np.vstack([found.distances for found in theirs])],
            ),
        )
        yield Race(
            f"{name}, {when}, one query a call",
            lambda: [index.knn(query, k=K, same={"tenant": tenant}) for query, tenant in calls],
            {"an index each": lambda: [apart[tenant].knn(query, k=K) for query, tenant in calls]},
            1,
        )
        for tenant in range(TENANTS) if when == "at first" else ():
            index.knn(queries[:100], k=K, same={"tenant": tenant})


@suite
def tags(threads):
    for name in "sentence embeddings", "a million patches":
        yield from tenant_races(f"{TENANTS:,} tenants of {name}", *SETS[name](), threads)
    index = ns.Index(data.fashion(), threads=threads, tags={"class": data.fashion_labels()})
    yield Race(
        "Fashion-MNIST, the ten nearest of another class",
        lambda: index.knn(k=K, different="class"),
        {"own neighbors with no filter": lambda: index.knn(k=K)},
        1 / 3,
    )
