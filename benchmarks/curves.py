"""Draw recall against speed on one thread: python -m benchmarks.curves FIGURE [SET ...]"""

import sys
from functools import partial

from matplotlib.figure import Figure
from threadpoolctl import threadpool_limits

import nearspace as ns
from benchmarks.harness import best_time
from benchmarks.suites.recall import PEERS, SETS, fastest_search, recall_of

TARGETS = 0.9, 0.95, 0.98, 0.99, 0.997


def draw(axes, name):
    sites, queries = SETS[name]()
    exact = ns.Index(sites, threads=1)
    true = exact.knn(queries).distances

    def point(search):
        search()  # compiles
        seconds, found = best_time(search, 0.3)
        return recall_of(found, sites, queries, true), len(queries) / seconds

    def indices(index):
        return index.knn(queries).indices

    tuned = (ns.Index(sites, recall=target, threads=1) for target in TARGETS)
    curves = {"nearspace": [point(partial(indices, index)) for index in tuned]}
    for name_of_peer, build in PEERS.items():
        peer = build(sites, 1)
        searches = (fastest_search(peer, sites, queries, true, wanted) for wanted in TARGETS)
        curves[name_of_peer] = [point(partial(search, queries)) for search in searches if search]
    curves["nearspace, exact"] = [point(partial(indices, exact))]
    for label, points in curves.items():
        axes.plot(*zip(*points, strict=True), "o-", label=label)
    axes.set(title=name, xlabel="Recall at k = 10", yscale="log", xlim=(0.88, 1.003))
    axes.grid(which="both", alpha=0.25)


if __name__ == "__main__":
    names = sys.argv[2:] or list(SETS)[:2]
    figure = Figure((4.5 * len(names), 3.6), layout="constrained")
    panels = figure.subplots(1, len(names), sharey=True, squeeze=False)[0]
    with threadpool_limits(1):
        for axes, name in zip(panels, names, strict=True):
            draw(axes, name)
    panels[0].set_ylabel("Queries per second")
    panels[0].legend()
    figure.savefig(sys.argv[1], dpi=110)
