import numpy as np
import pandas as pd
import pytest

import nearspace as ns

PEOPLE = """key,age,sex,site
P1,30,f,1
P2,31,m,1
P3,33,f,2
P4,40,m,2
P5,47,f,1
P6,60,x,3
"""
NEW = "key,age,sex,site\nN1,31,f,2\nN2,32.5,f,2\nN3,45,m,9\nN4,50,y,1\n"


@pytest.fixture(params=["file", "saved", "pieces"])
def search(request, run):
    """Searches by age alone, in a data file, a saved index, or one under a budget."""
    data = "people.csv --scale none --columns age,sex,site"
    run("--help", people_csv=PEOPLE, new_csv=NEW)
    if request.param == "file":
        return lambda more, **files: run(f"search {data} --ignore site,sex {more}", **files)
    pd.read_csv("people.csv").to_parquet("people.parquet")
    if request.param == "pieces":
        data = data.replace(".csv", ".parquet") + " --memory 1GB"
    built = run(f"index build {data} --tag sex,site -o people.nsi")
    assert built.status == 0, built.err
    return lambda more, **files: run(f"search people.nsi {more}", **files)


def test_same_and_different(search):
    assert search("-k 1 --same sex").column("neighbor_id") == ["P3", "P4", "P1", "P2", "P3", ""]
    found = search("-q new.csv -k 1 --same sex --different site")
    assert found.column("neighbor_id") == ["P1", "P1", "P4", ""]
    assert found.column("distance") == ["1.0", "2.5", "5.0", ""]
    assert search("-q new.csv --radius 4 --count --same sex").column("count", int) == [2, 2, 0, 0]
    assert search("-q new.csv --radius 2 --same sex,site").column("neighbor") == ["2", "2", "", ""]


def test_a_column_that_filters_is_reported_as_a_tag(run):
    said = run("search people.csv -k 1 --same sex --ignore site", people_csv=PEOPLE).err
    assert "left out (a tag, for filters): sex\n" in said
    assert "left out (ignored): site\n" in said


def test_closest_and_one_to_one(search):
    found = search("--closest 9 --same sex")
    assert found.column("distance", float) == [3, 9, 14, 17]
    assert search("--closest 2 --among rows.txt", rows_txt="1\n3\n4\n").column("query") == [
        "3",
        "1",
    ]
    assert search("--closest 1 -q new.csv --different sex").column("distance") == ["0.0"]
    assert search("--closest 1 --same sex --different sex").rows == []
    found = search("-q new.csv --one-to-one --same sex --radius 4")
    assert found.column("neighbor_id") == ["P1", "P3", "", ""]


@pytest.mark.parametrize(
    "files",
    [
        {"a_txt": "3\n5\n"},
        {"a_txt": "P4\nP6\n"},
        {"a_csv": "P4\nP6\n"},
        {"a_csv": "row\n3\n5\n"},
        {"a_csv": "age,key\n40,P4\n60,P6\n"},
    ],
    ids=str,
)
def test_among_takes_numbers_or_names(search, files):
    found = search(f"-q new.csv -k 3 --among {next(iter(files)).replace('_', '.')}", **files)
    assert found.column("neighbor_id") == ["P4", "P6"] * 4


def test_bad_filters_are_named(search, run):
    assert "named 'P9'" in search("--among a.txt", a_txt="P1\nP9\n").err
    assert "from 0 to 5" in search("--among a.txt", a_txt="6\n").err
    assert "sexx" in search("--same sexx").err
    assert "'sex'" in search("-q a.csv --same sex", a_csv="age\n3\n4\n").err
    numbered = "id,x\n1,0.5\n2,0.7\n3,0.2\n"
    assert "heading" in run("search n.csv --among a.txt", n_csv=numbered, a_txt="1\n2\n").err
    found = run("search n.csv -k 1 --among a.csv", a_csv="id\n1\n2\n")
    assert found.column("neighbor") == ["1", "0", "0"]


def test_a_tag_is_not_compared_and_is_explained(run):
    found = run(
        "search p.csv -k 1 --different sex --scale none --ignore site --explain", p_csv=PEOPLE
    )
    assert found.column("distance", float) == [1, 1, 2, 7, 7, 13]
    assert "stable" not in found.rows[0] and "age" in found.rows[0]["why"]


def test_tags_follow_added_rows_and_a_compared_column_serves_only_same(run):
    run("index build p.csv --tag sex", p_csv=PEOPLE, new_csv=NEW)
    assert run("index add p.nsi new.csv").status == 0
    assert run("search p.nsi --radius 99 --count --same sex").column("count", int)[:3] == [4, 2, 4]
    assert run("search p.nsi --radius 99 --count --same site").column("count", int)[:3] == [3, 3, 3]
    assert "--tag site" in run("search p.nsi --different site").err


def test_an_index_with_names_and_tags_from_python(run):
    ns.Index(np.eye(2), names=[10, 20], tags={"lang": ["en", "fr"]}).save("v.nsi")
    rows = "id,lang,a,b\n30,fr,1,0.5\n"
    assert run("search v.nsi -q r.csv --id id --same lang", r_csv=rows).column("neighbor_id") == [
        "20"
    ]
    assert run("index add v.nsi r.csv --id id").status == 0
    assert "named 30 already" in run("index add v.nsi r.csv --id id").err
    assert run("index remove v.nsi --named 10").status == 0
    assert ns.load("v.nsi").names[[1, 2]].tolist() == [20, 30]
