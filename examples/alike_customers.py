"""Which customers are most alike, why, and does the answer depend on the units?

Run it as `python examples/alike_customers.py [TABLE TARGET]`. The bundled customers are made up.
"""

import logging
import sys
from pathlib import Path

import numpy as np

import nearspace as ns

path, target = sys.argv[1:] or (Path(__file__).with_name("customers.csv"), "left")
customers = ns.read(path)

# The outcome is not a trait of a customer, so it stays out of the distance.
traits = ns.tables.metric(ignore=target).fit(customers)
logging.getLogger("nearspace").setLevel(logging.ERROR)  # the decisions have been shown once
why = ns.explain(customers, k=1, metric=traits)
first = int(why.distances.argmin())
second = int(why.indices[first, 0])
print(f"Rows {first} and {second} are the most alike, at {why.distances[first, 0]:.3f}.")
for name, share in ns.tables.shares(customers[first], customers[second], traits).items():
    ours, theirs = customers.column(name).as_text().to_numpy()[[first, second]]
    print(f"  {name:20} {ours:24} {theirs:24} {share:4.0%} of the distance")
print(f"{why.stable.mean():.0%} of nearest neighbors stay the same under every other scaling.")

# In raw units the column with the largest numbers decides nearly alone.
raw = ns.explain(customers, k=1, metric=ns.tables.metric(ignore=target, scale="none"))
print(f"Without scaling, {np.mean(raw.indices != why.indices):.0%} of them would be another row.")

# To predict the outcome, let it say which columns matter. Only known customers teach the weights.
new = np.arange(len(customers)) % 4 == 0
known, newcomers = customers[~new], customers[new]
for title, options in (("equal", {"ignore": target}), ("learned", {"target": target})):
    neighbors = ns.Index(known, ns.tables.metric(**options)).knn(newcomers, k=9).indices
    agree = known[target][neighbors] == newcomers[target][:, None]
    print(f"With {title} weights, {agree.mean():.0%} of a newcomer's neighbors share its outcome.")
