"""`device="cuda"` against PyTorch's own product and top-k. Queries and answers are on the host."""

import numpy as np

import nearspace as ns
from benchmarks import data
from benchmarks.harness import Race, suite


def product_and_topk(sites, metric, dtype):
    import torch

    def prepared(rows):
        rows = torch.from_numpy(rows).cuda()
        return (torch.nn.functional.normalize(rows) if metric == "cosine" else rows).to(dtype)

    rows = prepared(sites)
    halves = (rows.float() ** 2).sum(dim=1).to(dtype) / 2

    def search(queries, k):
        found = []
        for part in prepared(queries).split(max(2**30 // len(rows), 1)):
            euclidean = metric == "euclidean"
            scores = torch.addmm(halves, part, rows.T, beta=-1) if euclidean else part @ rows.T
            found.append(scores.topk(k))
        return [torch.cat(side).cpu().numpy() for side in zip(*found, strict=True)]

    return search


def mostly_same(ours, theirs):
    """In float16 PyTorch misses a few neighbors, and in float32 it swaps near ties."""
    pairs = zip(ours.indices[:200], theirs[1], strict=False)
    return np.mean([np.isin(a, b).mean() for a, b in pairs]) > 0.95


@suite
def gpu(threads):
    import torch

    if not torch.cuda.is_available():
        raise data.MissingDataError("there is no CUDA GPU")
    sentences = data.split(data.array("vec_wordnet_minilm384").astype(np.float32), 10_000)
    mixtures = data.split(data.mixtures(1_010_000), 10_000)
    for name, (sites, queries) in {"41k sentences": sentences, "1M mixtures": mixtures}.items():
        for metric in ("euclidean", "cosine", "inner_product"):
            index = ns.Index(sites, metric, threads=threads, device="cuda")
            for dtype in (torch.float32, torch.float16):
                peer = product_and_topk(sites, metric, dtype)
                for count, k in [(10_000, 10), (10_000, 100), (100, 10), (1, 10)]:
                    asked = queries[:count]
                    yield Race(
                        f"{name}, {metric}, {count:,} x {k}",
                        lambda: index.knn(asked, k=k),
                        {str(dtype): lambda: peer(asked, k)},
                        2,
                        mostly_same,
                    )
