"""Tell chaos from noise in one measured series, and find the dimension of its attractor.

Run it with no argument for the Lorenz system, or name a file that holds one column of numbers.
"""

import sys

import numpy as np

import nearspace as ns


def with_random_phases(series):
    """Noise that has the series' power spectrum, and so its autocorrelation."""
    spectrum = np.fft.rfft(series)
    phases = np.exp(2j * np.pi * np.random.default_rng(0).random(len(spectrum)))
    return np.fft.irfft(spectrum * phases, len(series))


if len(sys.argv) > 1:
    series = ns.dimension.delay_embed(ns.read(sys.argv[1]), 1, lag=1).ravel()
else:
    lorenz = ns.datasets.lorenz(10_000, step=0.05)
    series = lorenz.points[:, 0]
    print(f"The x coordinate of the Lorenz flow. Published: {lorenz.dimensions['correlation']}\n")

print(ns.dimension.embedding_sweep(series, max_dimension=6))
print("\nNoise with the same power spectrum:\n")
print(ns.dimension.embedding_sweep(with_random_phases(series), max_dimension=6))
