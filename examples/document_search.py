"""Serve searches over named documents to several teams, while the documents change.

    python examples/document_search.py

Counts of hashed letter triples stand in for the embeddings of a language model.
"""

import tempfile
import zlib
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

import nearspace as ns

DOCUMENTS = {
    "travel": ("finance", "How to claim travel costs and hotel bills"),
    "invoices": ("finance", "Paying the invoices of suppliers"),
    "cards": ("finance", "What to do about a lost company card"),
    "laptops": ("support", "What to do about a lost or stolen laptop"),
    "passwords": ("support", "How to reset a forgotten password"),
    "roaming": ("support", "Using your phone when you travel"),
}


def embedded(texts):
    vectors = np.zeros((len(texts), 256), np.float32)
    for vector, text in zip(vectors, texts, strict=True):
        for start in range(len(text) - 2):
            vector[zlib.crc32(text[start : start + 3].lower().encode()) % len(vector)] += 1
    return vectors


teams, texts = zip(*DOCUMENTS.values(), strict=True)
index = ns.Index(embedded(texts), "cosine", names=list(DOCUMENTS), tags={"team": teams})


def answer(team, question):
    """A team finds only its own documents. No lock is needed, even while another thread writes."""
    found = index.knn(embedded([question]), k=2, same={"team": team})
    return f"{team:8} {question!r:26} {', '.join(found.names[found.valid]) or 'nothing'}"


def serve(heading):
    requests = [("finance", "I lost my card"), ("support", "I lost my card"), ("sales", "travel")]
    with ThreadPoolExecutor() as pool:
        print(heading, *pool.map(lambda request: answer(*request), requests), sep="\n  ")


serve("At first")

# One document moves to another team with a new text, one is new, and one goes.
changed = embedded(["Replacing a lost door card", "Planning travel to customers"])
index.upsert(changed, names=["cards", "visits"], tags={"team": ["support", "sales"]})
index.remove(names="invoices")
serve("After the changes")

with tempfile.TemporaryDirectory() as folder:
    index.save(Path(folder) / "documents.nsi")
    index = ns.load(Path(folder) / "documents.nsi")
related = index.knn(index.get(names="travel"), k=1, different={"team": "finance"})
print(
    "After a restart, the document of another team that is most like travel:", related.names[0, 0]
)
