import io
import json
import sys
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import pytest
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist

import nearspace as ns

SHOPS = "shop_id,km,plan\n007,1,basic\n008,2,basic\n009,9,plus\n010,7,basic\n"
LATTICE = np.random.default_rng(0).integers(0, 4, (18, 2))  # full of ties and copies


def matches(outcome):
    kinds = {"query": int, "rank": int, "neighbor": int, "distance": float, "tied": json.loads}
    return list(zip(*(outcome.column(*kind) for kind in kinds.items()), strict=True))


def scan(queries):
    matrix = cdist(LATTICE if queries is None else queries, LATTICE)
    return [
        sorted((d, site) for site, d in enumerate(row) if queries is not None or site != query)
        for query, row in enumerate(matrix.tolist())
    ]


@pytest.fixture(params=["own", "join"])
def lattice(request, tmp_path):
    """The files to name in a command, and each query's (distance, site) pairs in order."""
    queries = None if request.param == "own" else LATTICE[:7] + np.array([0.5, 0])
    np.save(tmp_path / "sites.npy", LATTICE)
    if queries is not None:
        np.savetxt(tmp_path / "queries.csv", queries, delimiter=",")
    return f"sites.npy --method scan {'' if queries is None else '-q queries.csv'}", scan(queries)


def test_nearest_with_ties_marked(run, lattice):
    files, truth = lattice
    assert matches(run(f"search {files} -k 2")) == [
        (query, rank, site, d, d == hits[2][0])
        for query, hits in enumerate(truth)
        for rank, (d, site) in enumerate(hits[:2], 1)
    ]


@pytest.mark.parametrize("question", ["-k 60", "--radius 0.1"])
def test_a_result_of_several_batches(run, question):
    """Under this budget a batch holds 40,000 matches, and the first for a radius has 256 rows."""
    points = np.random.default_rng(0).random((800, 2))
    ns.build(points, "points.nsi", memory="32MB")
    distances = cdist(points, points) + np.diag(np.full(800, np.inf))
    order, found = distances.argsort(axis=1), run(f"search points.nsi {question}")
    listed = np.sort(distances) <= (np.sort(distances)[:, 59:60] if "-k" in question else 0.1)
    assert found.column("query", int) == listed.nonzero()[0].tolist()
    assert found.column("rank", int) == (listed.nonzero()[1] + 1).tolist()
    assert found.column("neighbor", int) == order[listed].tolist()


def test_within_a_radius(run, lattice):
    files, truth = lattice
    assert matches(run(f"search {files} --radius 2")) == [
        (query, rank, site, d, False)
        for query, hits in enumerate(truth)
        for rank, (d, site) in enumerate(hits, 1)
        if d <= 2
    ]


@pytest.mark.parametrize("count", [1, 4, 30, 1000])
def test_closest_pairs(run, lattice, count):
    files, truth = lattice
    pairs = [(d, query, site) for query, hits in enumerate(truth) for d, site in hits]
    pairs = sorted(pair for pair in pairs if "-q" in files or pair[1] < pair[2])
    beyond = [d for d, *_ in pairs[count : count + 1]]
    assert matches(run(f"search {files} --closest {count}")) == [
        (query, rank, site, d, d in beyond)
        for rank, (d, query, site) in enumerate(pairs[:count], 1)
    ]


@pytest.mark.parametrize("options", ["-k 1 -r 1", "-r 1"])
def test_a_fuzzy_join_marks_the_unmatched(run, options):
    found = run(f"search a.txt -q b.txt {options}", a_txt="nan\nnull\n", b_txt="xxxxxx\nman\n")
    assert found.column("query_text") == ["xxxxxx", "man"]
    assert found.column("neighbor_text") == ["", "nan"]
    assert found.column("distance") == ["", "1.0"]
    assert "1 query had no match" in found.err


def test_a_table_is_labeled_by_its_id_and_its_decisions_are_said(run):
    found = run("search shops.csv -k 1", shops_csv=SHOPS)
    assert found.column("neighbor_id") == ["008", "007", "010", "008"]
    assert "left out (an id): shop_id" in found.err


def test_options_choose_and_weigh_columns(run):
    command = "search shops.csv -q q.csv -k 1 --id shop_id"
    files = {"shops_csv": SHOPS, "q_csv": "PLAN;km\nplus;2,5\n"}
    assert run(f"{command} --unit km=2 --weight plan=100", **files).column("distance") == ["3.25"]
    assert run(f"{command} --ignore plan --scale none").column("distance") == ["0.5"]
    assert run(f"{command} --columns plan").column("neighbor_id") == ["009"]


@pytest.mark.parametrize("options", ["-k 1", "--closest 2", "-r 1"])
def test_explain_gives_shares_and_survival(run, options):
    first = run(f"search shops.csv --explain {options}", shops_csv=SHOPS).rows[0]
    assert (first["why"], first["stable"], first["share_km"]) == ("km 100%", "true", "1.0")


def test_explain_names_the_scalings_that_lose_a_match(run):
    table = "a,b\n0,0\n1,0\n0,3\n0.5,100\n" + "0.5,10\n0.5,11\n0.4,12\n0.6,13\n"
    found = run(
        "search t.csv -q q.csv -k 1 --scale none --explain", t_csv=table, q_csv="a,b\n0.9,2.5\n"
    )
    assert found.column("neighbor") == ["2"]
    assert found.column("lost_under") == ["standard robust range"]


def test_standard_input(run, monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(SHOPS.encode())))
    assert run("search - --closest 1").column("query_id") == ["007"]


def test_every_format_holds_the_same_rows(run):
    expected = json.loads(run("search shops.csv -r 0.5 --json", shops_csv=SHOPS).out)
    for name in ("out.json", "out.parquet"):
        assert run(f"search shops.csv -r 0.5 -o {name}").out == ""
    assert json.loads(Path("out.json").read_text()) == expected
    assert pq.read_table("out.parquet").to_pylist() == expected
    assert [row["neighbor_id"] for row in expected] == ["008", "007", None, None]


def test_molecules_are_compared_by_their_fingerprints(run):
    found = run("search m.smi --closest 1", m_smi="CCO ethanol\nc1ccccc1 benzene\nOCC alcohol\n")
    assert (found.rows[0]["neighbor_id"], found.rows[0]["distance"]) == ("alcohol", "0.0")
    assert run("search m.txt --closest 1 --metric tanimoto", m_txt="CCO\nOCC\n").column(
        "distance"
    ) == ["0.0"]


@pytest.mark.parametrize(
    ("metric", "least", "expected"), [("cosine", 0.6, [1, 0.6]), ("dot", -1, [3, 2, -1])]
)
def test_a_least_similarity_takes_the_place_of_a_radius(run, metric, least, expected):
    np.save("rows.npy", np.array([[2, 0], [3, 4], [-1, 0], [-5, 1]], np.int8))
    np.save("query.npy", [[1.0, 0]])
    command = f"search rows.npy -q query.npy --metric {metric} --min-similarity={least}"
    assert run(command).column("similarity", float) == expected
    assert run(f"{command} --count").column("count", int) == [len(expected)]
    assert "no similarity" in run(command.replace(metric, "euclidean")).err
    assert "only one" in run(f"{command} --radius 1").err


def test_one_column_of_a_table_is_joined_to_a_list(run):
    files = {"w_txt": "apple\npear\n", "q_csv": "n,typed,note\n7,peer,x\n9,aple,y\n"}
    assert "--columns" in run("search w.txt -q q.csv", **files).err
    found = run("search w.txt -q q.csv -k 1 --columns typed")
    assert found.column("query_text") == ["peer", "aple"]
    assert found.column("neighbor_text") == ["pear", "apple"]


def test_a_tie_among_the_closest_pairs_is_announced(run):
    assert "just as near" in run("search p.csv --closest 1", p_csv="0,0\n1,0\n2,0\n").err
    assert "just as near" not in run("search p.csv --closest 2").err


def test_places_are_in_kilometers_and_keep_their_names(run):
    table = "name,lat,lon,size\nA,0,0,5\nB,0,90,7\n"
    found = run("search t.csv --columns lat,lon", t_csv=table)
    assert found.column("neighbor_id") == ["B", "A"]
    assert found.column("distance", float) == pytest.approx([10007.6] * 2, abs=0.1)
    assert "kilometers" in found.err


def test_a_file_of_one_row_can_be_searched(run):
    files = {"one_csv": "id,km,plan\nC1,2,plus\n", "new_csv": "id,km,plan\nC7,5,plus\n"}
    found = run("search one.csv -q new.csv", **files)
    assert (found.column("neighbor_id"), found.column("distance", float)) == (["C1"], [3])
    assert run("sample one.csv -n 1").column("id") == ["C1"]
    assert run("dupes one.csv --unique").column("id") == ["C1"]


def test_too_many_closest_pairs_are_refused_at_once(run):
    np.save("many.npy", np.arange(50_000.0))
    assert "ask for fewer pairs" in run("search many.npy --closest 1000000000 --method scan").err


def test_counts_within_a_radius(run, lattice):
    files, truth = lattice
    counts = run(f"search {files} --radius 1.5 --count").column("count", int)
    assert counts == [sum(d <= 1.5 for d, _ in hits) for hits in truth]


@pytest.mark.parametrize("radius", [np.inf, 0.2])
def test_one_to_one_has_the_least_total_distance(run, radius):
    controls, treated = np.split(np.random.default_rng(1).random((34, 2)) ** 2, [20])
    np.save("controls.npy", controls)
    np.save("treated.npy", treated)
    rows = run(f"search controls.npy -q treated.npy --one-to-one -r {radius}").rows
    costs = cdist(treated, controls)
    best = costs[linear_sum_assignment(np.where(costs > radius, 1e3, costs))]
    matched = {row["neighbor"]: float(row["distance"]) for row in rows if row["neighbor"]}
    assert (len(rows), len(matched)) == (14, np.sum(best <= radius))
    assert sum(matched.values()) == pytest.approx(best[best <= radius].sum())


def test_both_sides_cells_are_written_as_they_were(run):
    files = {"a_csv": "shop,km\n007,1.50\n008,9\n", "b_csv": "home,km\nH1,1.0\nH2,40\nH3,far\n"}
    rows = run("search a.csv -q b.csv --columns km --scale none -r 1 --with-columns", **files).rows
    cells = [(row["query_km"], row["neighbor_shop"], row["neighbor_km"]) for row in rows]
    assert cells == [("1.0", "007", "1.50"), ("40", "", ""), ("far", "", "")]


@pytest.mark.parametrize(("radius", "count"), [("1km", 0), ("1200m", 1), ("2mi", 2)])
def test_a_radius_with_a_unit_compares_places_alone(run, radius, count):
    shops = "lat,lon,price\n0,0,5\n0.01,0,900\n0,0.02,5\n"  # 1.11 and 2.22 km from the first
    assert run(f"search t.csv -r {radius} --count", t_csv=shops).column("count", int)[0] == count
    assert "between places" in run(f"search u.csv -r {radius}", u_csv="age,kg\n5,20\n9,30\n").err


def test_a_vector_in_a_record_array_is_one_cell(run):
    rows = [(1, [0, 1]), (2, [0, 2]), (3, [9, 9])]
    np.save("r.npy", np.array(rows, [("id", "i4"), ("v", "f8", 2)]))
    found = run("search r.npy --radius 1 --with-columns")
    assert found.column("query_v") == ["[0.0, 1.0]", "[0.0, 2.0]", "[9.0, 9.0]"]
    assert found.column("neighbor_v") == ["[0.0, 2.0]", "[0.0, 1.0]", ""]
