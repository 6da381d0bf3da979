"""Seeded strings, bits, sets and sparse rows, with the near copies and ties of real data."""

import numpy as np
from scipy import sparse


def mutated(text, alphabet, random):
    letters = list(text)
    for _ in range(random.integers(4)):
        place, kind = random.integers(len(letters) + 1), random.integers(4)
        part = slice(place, place + (0, 1, 1, 2)[kind])
        new = alphabet[random.integers(len(alphabet))]
        letters[part] = ([new], [new], [], letters[part][::-1])[kind]
    return "".join(letters)


def strings(count, lengths, alphabet="abcde", seed=0):
    random, texts = np.random.default_rng(seed), []
    for _ in range(count):
        fresh = "".join(random.choice(list(alphabet), random.choice(lengths)))
        copy = texts and random.random() < 0.5
        texts.append(
            mutated(texts[random.integers(len(texts))], alphabet, random) if copy else fresh
        )
    return texts


def flags(count, columns, seed=0):
    """Rows from empty to nearly full."""
    random = np.random.default_rng(seed)
    return random.random((count, columns)) < random.random((count, 1)) ** 3


def sets(count, elements, seed=0):
    names = [(n, f"word {n}", (n, "pair"))[n % 3] for n in range(elements)]
    return [{names[n] for n in np.flatnonzero(row)} for row in flags(count, elements, seed)]


def sparse_rows(count, columns, seed=0, signed=True):
    """Some columns are crowded, most are rare, and no row is empty."""
    random = np.random.default_rng(seed)
    used = random.random((count, columns)) < 0.7 / np.arange(1, columns + 1)
    used[np.arange(count), random.integers(columns, size=count)] = True
    values = random.choice([0.1, 1.0, 2.5, -0.7 if signed else 0.7], (count, columns))
    return sparse.csr_array(values * used)
