"""Real sets, whose dimensions nobody knows: from packages, models and the --data folder.

The sets in `HELD_BACK` were chosen before the rules were written, and no rule was tuned on them.
A set that leads to a change of the rules moves to `DEVELOPMENT`.
"""

import functools
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from benchmarks import data
from nearspace import dimension

GPT2, BERT = "openai-community/gpt2", "google-bert/bert-base-uncased"
TEXTS, TOKENS = 80, 60


class RealSet(NamedTuple):
    make: Callable[[], np.ndarray]
    metric: str = "euclidean"


def load(name: str, cache: Path) -> np.ndarray:
    """The rows of a set, which are made once and kept in `cache`."""
    file = cache / f"{name}.npy"
    if not file.exists():
        rows = (DEVELOPMENT | HELD_BACK)[name].make()
        cache.mkdir(parents=True, exist_ok=True)
        np.save(file, rows)
    return np.load(file)


def fashion_class(label: int, rows: slice = slice(None)) -> np.ndarray:
    return data.fashion()[data.fashion_labels() == label][rows]


def token_vectors(model: str, table: str) -> np.ndarray:
    from huggingface_hub import hf_hub_download
    from safetensors import safe_open

    with safe_open(hf_hub_download(model, "model.safetensors"), "numpy") as weights:
        return weights.get_tensor(table)


@functools.cache
def gpt2_layers() -> np.ndarray:
    """Each layer's activations at every position of some paragraphs of Python's own manual."""
    from pydoc_data.topics import topics

    import torch
    from transformers import AutoModel, AutoTokenizer

    tokenize = AutoTokenizer.from_pretrained(GPT2)
    paragraphs = {" ".join(part.split()) for text in topics.values() for part in text.split("\n\n")}
    prose = sorted(text for text in paragraphs if text[:1].isupper() and text.endswith("."))
    long = [ids[:TOKENS] for ids in tokenize(prose).input_ids if len(ids) >= TOKENS]
    chosen = np.random.default_rng(0).permutation(long)[:TEXTS]
    with torch.no_grad():
        found = AutoModel.from_pretrained(GPT2)(torch.tensor(chosen), output_hidden_states=True)
    return torch.stack(found.hidden_states).flatten(1, 2).numpy()


def gpt2_layer(layer: int) -> np.ndarray:
    return gpt2_layers()[layer]


def bundled(name: str) -> np.ndarray:
    """One of the tables that come with scikit-learn."""
    from sklearn import datasets

    return getattr(datasets, f"load_{name}")().data


def standardized(rows: np.ndarray) -> np.ndarray:
    return (rows - rows.mean(axis=0)) / rows.std(axis=0)


def photo_patches(name: str) -> np.ndarray:
    """The squares of 6 by 6 pixels that tile a color photograph."""
    from sklearn.datasets import load_sample_image

    pixels = load_sample_image(name).astype(np.float32)
    windows = np.lib.stride_tricks.sliding_window_view(pixels, (6, 6, 3))[::6, ::6]
    return windows.reshape(-1, 6 * 6 * 3)


def air_quality() -> np.ndarray:
    """The hours at which the sensors worked, without the column that is nearly always missing."""
    import pandas as pd

    table = pd.read_csv(data.path("AirQualityUCI.csv"), sep=";", na_values=[-200])
    return standardized(table.iloc[:, 2:15].drop(columns="NMHC(GT)").dropna().to_numpy())


def customer_charges() -> np.ndarray:
    import pandas as pd

    table = pd.read_csv(data.path("Telco-Customer-Churn.csv"), na_values=[" "])
    return standardized(table[["tenure", "MonthlyCharges", "TotalCharges"]].dropna().to_numpy())


def stored(name: str) -> np.ndarray:
    return data.array(name).astype(np.float32)


DEVELOPMENT = {
    **{
        f"fashion_{label}": RealSet(partial(fashion_class, label))
        for label in (0, 1, 2, 4, 5, 7, 8)
    },
    "fashion_4_third": RealSet(partial(fashion_class, 4, slice(2, None, 3))),
    "digits": RealSet(partial(bundled, "digits")),
    "letters": RealSet(partial(stored, "table_letter")),
    "sentences": RealSet(partial(stored, "vec_wordnet_minilm384"), "cosine"),
    "gpt2_tokens": RealSet(partial(token_vectors, GPT2, "wte.weight")),
    "bert_tokens": RealSet(partial(token_vectors, BERT, "bert.embeddings.word_embeddings.weight")),
    **{f"gpt2_layer_{layer}": RealSet(partial(gpt2_layer, layer)) for layer in (1, 6, 12)},
    "patches_china": RealSet(partial(photo_patches, "china.jpg")),
    "room_scan": RealSet(partial(data.array, "cloud_room")),
    "airborne_scan": RealSet(partial(data.array, "cloud_isprs_airborne_utm")),
    "kitten": RealSet(lambda: np.loadtxt(data.path("kitten.xyz"))[:, :3]),
    "air_quality": RealSet(air_quality),
    "breast_cancer": RealSet(lambda: standardized(bundled("breast_cancer"))),
}
HELD_BACK = {
    **{f"fashion_{label}": RealSet(partial(fashion_class, label)) for label in (3, 6, 9)},
    "glove": RealSet(partial(stored, "vec_glove_twitter25"), "cosine"),
    **{f"gpt2_layer_{layer}": RealSet(partial(gpt2_layer, layer)) for layer in (3, 9)},
    "patches_flower": RealSet(partial(photo_patches, "flower.jpg")),
    "laser": RealSet(lambda: dimension.delay_embed(data.array("series_santafe_laser"), 8, lag=2)),
    "customer_charges": RealSet(customer_charges),
    "diabetes": RealSet(partial(bundled, "diabetes")),
}
