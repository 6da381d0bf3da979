import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import nearspace as ns
from nearspace.index import pieces

SHOPS = "shop,km,plan\nA1,1,basic\nA2,2,basic\nA3,9,plus\nA4,7,basic\n007,4,plus\n"
MORE = "plan,shop,km\nplus,B1,8.5\nnew,B2,1\n"


def facts(outcome):
    assert outcome.status == 0, outcome.err
    return json.loads(outcome.out)


@pytest.mark.parametrize(
    "question", ["-k 2", "--radius 1.5", "--closest 3", "-q more.csv -k 2", "-k 1 --explain"]
)
def test_a_saved_index_answers_as_its_file_does(run, question):
    choices = "--id shop --weight km=2"
    expected = run(f"search shops.csv {choices} {question}", shops_csv=SHOPS, more_csv=MORE).rows
    assert facts(run(f"index build shops.csv {choices} --json"))["items"] == 5
    Path("shops.csv").unlink()
    assert run(f"search shops.nsi {question}").rows == expected


def test_rows_are_added_and_removed_under_stable_ids(run):
    run("index build shops.csv --id shop -o kept", shops_csv=SHOPS, more_csv=MORE)
    added = facts(run("index add kept more.csv --json"))
    assert added == {"added": 2, "first_id": 5, "last_id": 6, "items": 7}
    assert facts(run("index remove kept 0 --named 007 --json")) == {"removed": 2, "items": 5}
    found = run("search kept -k 1")
    assert found.column("query", int) == [1, 2, 3, 5, 6]
    assert found.column("neighbor_id") == ["B2", "B1", "B1", "A3", "A2"]
    assert found.column("query_id") == ["A2", "A3", "A4", "B1", "B2"]
    assert "007".encode("utf-32-le") not in Path("kept").read_bytes()
    info = facts(run("index info kept --json"))
    assert (info["items"], info["next_id"]) == (5, 7)
    assert "categories, matched: plan" in run("index info kept").out


def test_words_keep_their_text(run):
    run("index build words.txt", words_txt="pear\nplum\nfig\n", typos_txt="plumb\n")
    assert run("search words.nsi -q typos.txt -k 1").column("neighbor_text") == ["plum"]
    run("index remove words.nsi --named plum")
    assert run("search words.nsi -q typos.txt -k 1").column("neighbor_text") == ["pear"]


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("index build shops.csv -o shops.csv", "is not an index"),
        ("index build shops.csv -o other.nsi --memory 1GB", "only .npy and Parquet"),
        ("index add shops.nsi wrong.csv", "wrong.csv"),
        ("index add shops.nsi shops.csv --scale range", "--scale was settled"),
        ("index remove shops.nsi 1 9", "no item with id 9"),
        ("index remove shops.nsi 99999999999999999999", "ids must be"),
        ("index remove shops.nsi 1 --named Z", "no item is named 'Z'"),
        ("index remove shops.nsi", "say what to remove"),
        ("index info shops.csv", "not a nearspace index"),
        ("index info absent.nsi", "No such file"),
        ("search shops.nsi --metric cosine", "--metric was settled"),
        ("search shops.nsi --method scan", "--method was settled"),
        ("search shops.csv --memory 1GB", "takes a saved index"),
        ("dupes shops.nsi", "is a saved index"),
        ("search shops.nsi --recall 0.9", "--recall was settled"),
        ("search empty.nsi", "not a nearspace index"),
    ],
)
def test_a_mistake_is_named_and_changes_nothing(run, command, message):
    run("index build shops.csv", shops_csv=SHOPS, wrong_csv="a,b\n1,2\n", empty_nsi="")
    before = {file: file.read_bytes() for file in Path().iterdir()}
    outcome = run(command)
    assert (outcome.status, outcome.out) == (1, "")
    assert message in outcome.err
    assert {file: file.read_bytes() for file in Path().iterdir()} == before


@pytest.mark.parametrize(
    "question", ["-k 2", "--radius 1", "--closest 7", "-q points.parquet -k 1"]
)
def test_a_file_built_in_pieces_answers_as_the_whole(run, monkeypatch, question):
    monkeypatch.setattr(pieces, "_BOOKKEEPING", 2_000_000)
    frame = pd.DataFrame(np.random.default_rng(0).integers(0, 9, (40, 2)), columns=["a", "b"])
    frame.assign(key=[f"{n:03}" for n in range(40)]).to_parquet("points.parquet")
    choices = "points.parquet --id key --scale none"
    assert facts(run(f"index build {choices} --memory 64MB --json"))["segments"] == 3
    assert run(f"search points.nsi {question}").rows == run(f"search {choices} {question}").rows


def test_python_and_the_command_line_share_files(run):
    ns.Index([0.0, 1, 5]).save("line.nsi")
    run("index add line.nsi more.csv", more_csv="4\n9\n")
    assert ns.load("line.nsi").ids.tolist() == [0, 1, 2, 3, 4]
    assert run("search line.nsi -k 1").column("neighbor", int) == [1, 0, 3, 2, 2]
