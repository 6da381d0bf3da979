"""A whole profile of a large input, against one estimate of dimension on a small one."""

import numpy as np

import nearspace as ns
from benchmarks import data
from benchmarks.harness import Race, suite

PEER_ROWS = 10_000


@suite
def profile(threads):
    from skdim.id import TwoNN

    images = data.fashion()
    random = np.random.default_rng(0)
    inputs = {
        "Fashion-MNIST 60,000 x 784": lambda: images,
        "Gaussian noise 60,000 x 784": lambda: random.standard_normal((60_000, 784), np.float32),
        "uniform 1,000,000 x 3": lambda: random.random((1_000_000, 3)),
    }
    for name, load in inputs.items():
        rows = load()
        yield Race(
            f"profile, {name}",
            lambda: ns.profile(rows, threads=threads),
            {f"TwoNN on {PEER_ROWS:,} x 784": lambda: TwoNN().fit(images[:PEER_ROWS])},
            target=1,
        )
