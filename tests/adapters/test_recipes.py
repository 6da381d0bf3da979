"""The manual's recipes for other tools. Those for heavy ones run if NEARSPACE_RECIPES is set."""

import os
import re
import sys
from pathlib import Path

import numpy as np
import pytest
from sklearn.cluster import HDBSCAN
from sklearn.datasets import make_blobs
from sklearn.metrics import adjusted_rand_score

import nearspace as ns

PAGE = Path(__file__).parents[2] / "docs" / "adapters.md"
X = make_blobs(300, 5, centers=4, random_state=0)[0].astype(np.float32)
X = np.vstack([X, X[:10]])
heavy = pytest.mark.skipif("NEARSPACE_RECIPES" not in os.environ, reason="a minute of compiling")


def recipe(word):
    blocks = re.findall(r"^```py(?:thon)?\n(.*?)^```", PAGE.read_text("utf-8"), re.S | re.M)
    [code] = (block for block in blocks if word in block)
    exec(code, names := {"X": X, "ns": ns})
    return names


def assert_alike(ours, theirs):
    """They may break the ties between copies in another way."""
    assert abs(ours - theirs).sum() < 0.01 * theirs.sum()


def test_hdbscan_finds_the_clusters_of_the_full_matrix():
    expected = HDBSCAN(10, copy=True).fit_predict(X)
    assert expected.max() == 3 and adjusted_rand_score(recipe("HDBSCAN")["labels"], expected) == 1


@heavy
@pytest.mark.filterwarnings("ignore")
def test_umap_builds_the_graph_that_it_would_have_found():
    names = recipe("umap")
    assert_alike(names["reducer"].graph_, names["umap"].UMAP(n_neighbors=15).fit(X).graph_)


@heavy
@pytest.mark.filterwarnings("ignore")
def test_scanpy_builds_the_graph_that_it_would_have_found(monkeypatch):
    monkeypatch.setitem(sys.modules, "awkward", None)  # it would take our helper for that package
    names = recipe("scanpy")
    names["scanpy"].pp.neighbors(theirs := names["scanpy"].AnnData(X), 15, use_rep="X")
    assert_alike(names["cells"].obsp["connectivities"], theirs.obsp["connectivities"])
