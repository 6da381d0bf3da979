"""Columns as people save them, and which of them decide the distance."""

import io

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist

import nearspace as ns
from nearspace.tables import metric

pytestmark = pytest.mark.usefixtures("plain_python")

RANDOM = np.random.default_rng(0)
KG, CM = RANDOM.normal([[70], [170]], 10, (2, 30)).round(1)
WORDS = [
    "oak",
    "lamp",
    "steel",
    "chair",
    "linen",
    "shelf",
    "walnut",
    "table",
    "brass",
    "clock",
    "wool",
    "rug",
]
TITLES = [f"{a} {b} set" for a in WORDS[::2] for b in WORDS[1::2]][:30]


def roles(data, **choices):
    return {feature.name: feature.role for feature in metric(**choices).fit(data).schema.features}


def saved(frame, folder, suffix, **options):
    path = folder / f"table.{suffix}"
    getattr(frame, f"to_{'excel' if suffix == 'xlsx' else suffix}")(path, **options)
    return ns.read(path)


@pytest.mark.parametrize("suffix", ["csv", "parquet", "xlsx"])
def test_a_filtered_frame_gives_the_same_distances_from_a_file(customers, tmp_path, suffix):
    frame = customers(60).assign(
        flag=np.arange(60) % 9 // 8,
        size=pd.Categorical(RANDOM.choice([*"SML"], 60), [*"SML"], ordered=True),
        waited=pd.to_timedelta(RANDOM.integers(0, 5000, 60), "s"),
    )
    frame = frame[frame.km > 1].drop(columns=[] if suffix == "parquet" else "waited")
    assert_allclose(ns.pairwise(saved(frame, tmp_path, suffix)), ns.pairwise(frame), atol=1e-9)


def test_parquet_keeps_categories_of_digits_and_a_named_index(tmp_path):
    frame = pd.DataFrame({"bin": pd.Categorical(["10", "20", "900"] * 10), "kg": KG}, index=CM)
    table = saved(frame.rename_axis("height"), tmp_path, "parquet")
    assert roles(table) == {"bin": "category", "kg": "number"}


@pytest.mark.parametrize("write", [list, np.array, tuple], ids=lambda kind: kind.__name__)
@pytest.mark.parametrize("name", [None, "cosine"])
def test_vectors_in_a_cell_are_vectors(tmp_path, write, name):
    vectors = RANDOM.normal(size=(12, 40)).round(4)
    frame = pd.DataFrame({"text": TITLES[:12], "n_tokens": RANDOM.integers(9, 500, 12)})
    table = saved(frame.assign(embedding=list(map(write, vectors.tolist()))), tmp_path, "csv")
    expected = cdist(vectors, vectors, name or "euclidean")
    assert_allclose(ns.pairwise(table, None, name), expected, atol=1e-12)
    assert_allclose(ns.pairwise(vectors[3], table, name), expected[3:4], atol=1e-12)


def test_a_count_is_not_appended_to_a_short_vector():
    table = {"n_tokens": [500, 480, 20], "embedding": [[1, 0], [0, 1], [1, 0]]}
    assert ns.pairwise(table, None, "cosine")[0].tolist() == pytest.approx([0, 1, 0])


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["[0.5, 1]", "[2, 1]", "[0.1]"], "row 2 .* list of 2"),
        ([f"[{i}.5 0.1 ... 0.2]" for i in range(3)], "cut"),
    ],
)
def test_damaged_vectors_are_refused(cells, message):
    with pytest.raises(ValueError, match=message):
        ns.Index({"embedding": cells, "n": [1, 5, 2]})


def test_a_rare_flag_counts_the_same_however_it_is_written():
    flags = np.arange(100) == 7
    tables = [
        {"flag": x, "n": np.arange(100) % 3} for x in (flags + 0, np.where(flags, "yes", "no"))
    ]
    assert_array_equal(*map(ns.pairwise, tables))
    assert ns.pairwise(tables[0])[1, 7] == 2**0.5
    assert ns.pairwise({"flag": "true", "n": 1}, tables[0])[0, 7] == 0


@pytest.mark.parametrize(
    "sizes",
    [
        pd.Series(pd.Categorical(["tiny", "big", "huge"], ["tiny", "big", "huge"], ordered=True)),
        pl.Series(["tiny", "big", "huge"], dtype=pl.Enum(["tiny", "big", "huge"])),
        pd.arrays.ArrowExtensionArray(
            pa.DictionaryArray.from_arrays([0, 1, 2], ["tiny", "big", "huge"], ordered=True)
        ),
        pd.Series(["S", "M", "L"]),
        pd.Series(["Low", "Medium", "High"]),
    ],
)
def test_ordered_categories_keep_their_order(sizes):
    frame = (pl if isinstance(sizes, pl.Series) else pd).DataFrame({"grade": sizes})
    assert_allclose(ns.pairwise(frame)[0], np.array([0, 1, 2]) / np.std([0, 1, 2]))


@pytest.mark.parametrize(
    "cells",
    [[19991231, 20000101, 20000201], ["19991231T000000", "20000101T000000", "20000201T000000"]],
)
def test_compact_dates_are_dates(cells):
    in_days = metric(units={"date_of_birth": 1})
    assert_allclose(ns.pairwise({"date_of_birth": cells}, None, in_days)[0], [0, 1, 32])


def test_large_amounts_are_no_dates():
    assert roles({"revenue": [19991231, 20005501, 20100101]}) == {"revenue": "number"}


@pytest.mark.parametrize(
    "names", [("y", "x"), ("latitud", "longitud"), ("INTPTLAT", "INTPTLONG"), ("geoLat", "geoLng")]
)
def test_latitude_and_longitude_are_told_by_name(names):
    table = {names[1]: [-0.1278, 2.3522], names[0]: [51.5074, 48.8566]}
    assert round(ns.pairwise(table, None, "great_circle")[0, 1]) == 344


def test_several_places_are_each_measured_on_the_globe():
    names = ["pickup_lat", "pickup_lon", "dropoff_lat", "dropoff_lon"]
    trips = pd.DataFrame([[60, 179.5, 0, 0], [60, -179.5, 0, 0.5]], columns=names)
    assert ns.pairwise(trips)[0, 1] == pytest.approx(np.hypot(55.6, 55.6), abs=0.1)
    assert list(roles(trips.assign(fare=[9, 12])).values()) == ["place", "place", "number"]
    with pytest.raises(ValueError, match="choose one with --place"):
        ns.Index(trips, "great_circle")


@pytest.mark.parametrize("names", [("easting", "northing"), ("X_COORD", "Y_COORD")])
def test_map_coordinates_share_one_unit(names):
    points = np.c_[5e5 + 20 * KG, 4e6 + 100 * CM]
    frame = pd.DataFrame(points, columns=names)
    assert_allclose(ns.pairwise(frame), cdist(points, points))
    beside = ns.pairwise(frame.assign(kind=["a"] * 29 + ["b"]))[:29, :29]
    assert_allclose(beside * np.hypot(*points.std(axis=0)), cdist(points, points)[:29, :29])


def test_an_x_and_a_y_in_unlike_units_are_scaled_apart():
    assert set(roles({"x": KG, "y": 1000 * CM, "age": CM})) == {"x", "y", "age"}


@pytest.mark.parametrize(
    "hashes",
    [
        ["ff00000000000000", "ff00000000000003", "00000000000000ff"],
        np.array([0xFF << 56, (0xFF << 56) + 3, 0xFF], np.uint64),
        np.array([0xFF << 56, (0xFF << 56) + 3, 0xFF], np.uint64).view(np.int64),
    ],
)
def test_hashes_are_compared_bit_by_bit(hashes, tmp_path):
    frame = pd.DataFrame({"file": ["a.jpg", "b.jpg", "c.jpg"], "phash": hashes, "kb": [1, 90, 2]})
    for table in (frame, saved(frame, tmp_path, "csv", index=False)):
        assert ns.pairwise(table)[0].tolist() == [0, 2, 16]
    assert ns.pairwise(frame.rename(columns={"phash": "hash"}), None, "hamming")[0, 2] == 16


def test_a_smiles_column_holds_molecules():
    table = {"SMILES": ["CCO", "c1ccccc1", "OCC"], "pIC50": [5.0, 5.0, 9.0]}
    assert ns.pairwise(table)[0].tolist() == [0, 1, 0]
    assert roles(table, ignore="SMILES") == {"pIC50": "number"}
    with pytest.raises(ns.InvalidRowsError, match=r"row 1 .* not a valid molecule"):
        ns.Index(table | {"SMILES": ["CCO", "C1CC", "OCC"]})


def test_a_title_outweighs_a_lone_price():
    prices = np.where(np.arange(30) % 3, KG, np.nan)
    shop = {"name": [title.upper().replace(" SET", "") for title in TITLES], "price": prices[::-1]}
    nearest = ns.pairwise(shop, {"name": TITLES, "price": prices}).argmin(axis=1)
    assert_array_equal(nearest, np.arange(30))


@pytest.mark.parametrize("rows", [4, 30])
def test_text_counts_where_the_other_columns_tie(rows):
    emails = [f"{title.replace(' ', '.')}@example.org" for title in TITLES[:rows]]
    table = {"email": emails, "state": ["OH", "UT"] * (rows // 2)}
    assert roles(table) == {"email": "text", "state": "category"}


def test_names_do_not_count_where_measures_tell_rows_apart():
    assert set(roles({"name": TITLES, "kg": KG, "cm": CM})) == {"kg", "cm"}
    assert set(roles({"country": [*WORDS], "gdp": KG[:12]})) == {"gdp"}


def test_ids_of_other_things_are_categories():
    lines = {"line_id": range(30), "store_id": [7, 8, 9] * 10, "kg": KG}
    assert roles(lines) == {"store_id": "category", "kg": "number"}
    ratings = {"userid": np.arange(30) // 3, "movieId": [1, 2, 3] * 10, "stars": [4, 5] * 15}
    assert list(roles(ratings).values()) == ["category", "category", "number"]


def test_house_numbers_and_codes_are_labels():
    table = {"house_number": [*map(str, range(2, 31)), "18-24"], "area_code": [212, 415] * 15}
    assert roles(table | {"kg": KG, "cm": CM}).get("area_code") == "category"
    with pytest.raises(ns.InvalidRowsError, match="'18-24' is not a number"):
        ns.Index({"kg": table["house_number"], "cm": CM})


def test_a_metric_for_strings_reads_any_columns_as_text():
    assert ns.pairwise({"zip": [10115, 10117]}, None, "levenshtein")[0, 1] == 1
    table = {"name": ["oak", "elm"], "description": ["tall", None], "price": [1, 2]}
    both = metric("qgram(3)", columns=["name", "description"])
    assert ns.pairwise(table, None, both)[0, 1] == ns.distance("oak tall", "elm", "qgram(3)")


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        ({"company": TITLES}, {"id": range(30), "vendor": TITLES}),
        ({"Latitude": KG - 60, "Longitude": CM}, {"lng": CM, "lat": KG - 60}),
        ({"body_mass": KG, "Height (cm)": CM}, {"Body Mass": KG, "height_cm": CM}),
    ],
)
def test_obvious_columns_are_paired(ours, theirs, caplog):
    assert_array_equal(ns.pairwise(theirs, ours), ns.pairwise(ours))
    assert "paired " in caplog.text


def test_other_columns_are_paired_by_the_user():
    ours, theirs = {"kg": KG, "cm": CM}, {"weight": KG, "height": CM}
    with pytest.raises(ValueError, match="--pair kg=NAME"):
        ns.pairwise(theirs, ours)
    given = metric(pair={"kg": "weight", "cm": "height"})
    assert_array_equal(ns.pairwise(theirs, ours, given), ns.pairwise(ours, ours, given))
    with pytest.raises(ValueError, match="cannot pair mass=weight"):
        ns.pairwise(theirs, ours, metric(pair={"mass": "weight"}))


def test_more_kinds_of_frames():
    expected = ns.pairwise({"n": [1, 2, 5], "kind": ["a", "b", "a"]})
    wide = pl.DataFrame({"n": pl.Series([1, 2, 5], dtype=pl.Int128), "kind": ["a", "b", "a"]})
    batch = pa.RecordBatch.from_pydict({"n": [1, 2, 5], "kind": ["a", "b", "a"]})
    assert_array_equal(ns.pairwise(wide), expected)
    assert_array_equal(ns.pairwise(batch), expected)


@pytest.mark.parametrize(
    ("text", "first"),
    [
        ("id,name\n1,Ada\n2,ADA\n3,Ada\n4,\n5,\n", [0, 1, 0, 3, 4]),
        (",kg,cm\n4,70,\n9,70,\n", [0, 0]),
        ("sku,status\nA1,ok\nA2,ok\nA1,ok\n", [0, 1, 0]),
        ("user_id,movie_id,stars\n1,5,4\n1,6,4\n2,5,4\n1,5,4\n", [0, 1, 2, 0]),
        ("id,movie_id,stars\n1,5,4\n2,6,4\n3,5,4\n", [0, 1, 0]),
    ],
)
def test_exact_copies_differ_in_nothing_but_their_own_id(text, first):
    frame = pd.read_csv(io.StringIO(text))
    assert ns.nets.exact_copies(frame).tolist() == first
    assert ns.nets.duplicates(frame, 0).assignment.tolist() == first


def test_blank_rows_are_no_duplicates():
    assert (
        ns.nets.duplicates({"id": [1, 2, 3, 4], "name": ["", None, "Al", "Edda"]}, 2).groups == []
    )


def test_an_embedding_with_a_column_for_each_coordinate_stays_raw():
    vectors = RANDOM.normal(size=(30, 40)) * np.linspace(1, 5, 40)
    frame = pd.DataFrame(vectors).add_prefix("dim_").assign(year=KG, label=["a", "b"] * 15)
    assert_allclose(ns.pairwise(frame), cdist(vectors, vectors))
    ratings = pd.DataFrame(RANDOM.integers(1, 6, (30, 40))).add_prefix("q").assign(kg=KG)
    assert "kg" in roles(ratings)


def test_a_lone_place_at_zero_is_a_blank():
    frame = pd.DataFrame({"lat": 40 + KG / 100, "lon": -74 + CM / 100, "hurt": np.arange(30) % 4})
    zero, blank = (frame.mask(np.outer(frame.index == 3, [1, 1, 0]) > 0, x) for x in (0, np.nan))
    assert_array_equal(ns.pairwise(zero), ns.pairwise(blank))


@pytest.mark.parametrize(
    "cells",
    [
        ["Jan-80", "Feb-80"],
        ["1980 Jan", "February 1980"],
        ["Tue, 1 Jan 1980 01:00:00 +0100", "Thu, 31 Jan 1980 19:00:00 -0500"],
    ],
)
def test_more_spellings_of_dates(cells):
    assert ns.pairwise({"month": cells}, None, metric(units={"month": 1}))[0, 1] == 31


def test_messy_amounts_are_refused_and_not_taken_for_categories():
    heights = [*map(str, CM[:24]), "5'4", "5'11", "6'", "5 ft 7", "tall", "5'2"]
    with pytest.raises(ns.InvalidRowsError, match="is not a number") as refusal:
        ns.Index({"height": heights, "kg": KG})
    assert refusal.value.rows.tolist() == list(range(24, 30))


def test_names_only_settle_ties_among_several_numbers():
    medals = {"name": TITLES, "gold": np.arange(30) % 3, "silver": np.arange(30) % 2 * 2}
    nearest = ns.Index(medals, method="scan").knn(k=4).indices
    assert (nearest % 6 == np.arange(30)[:, None] % 6).all()


def test_rows_that_lack_their_title_are_not_copies():
    films = {"id": [*range(32), 31], "title": [*TITLES, "", "", ""], "genre": ["drama"] * 33}
    assert ns.nets.exact_copies(films)[30:].tolist() == [30, 31, 31]


def test_rides_of_different_users_are_no_duplicates():
    rides = {"id": range(30), "user_id": np.arange(30).clip(max=20), "km": [3, 8] * 15}
    assert [group.tolist() for group in ns.nets.duplicates(rides, 0.1).groups] == [
        [20, 22, 24, 26, 28],
        [21, 23, 25, 27, 29],
    ]


def test_towns_that_seldom_repeat_are_not_categories():
    towns = [f"{a}{b}{c}" for a in WORDS for b in WORDS for c in "xy"][:150]
    airports = {
        "size": np.arange(200.0) ** 2,
        "city": towns + towns[:50],
        "age": np.arange(200) % 9,
    }
    assert set(roles(airports)) == {"size", "age"}
    fewer = {name: cells[:85] for name, cells in airports.items()}
    assert set(roles(fewer | {"city": towns[:74] + towns[:11]})) == {"size", "age"}


@pytest.mark.parametrize("library", [pd.DataFrame, pa.table, pl.from_pandas])
@pytest.mark.parametrize(
    "cells",
    [
        pd.Categorical(["tiny", "big", "huge"] * 10, ["tiny", "big", "huge"], ordered=True),
        pd.Categorical([1, 5, 90] * 10),
        pd.Categorical(["red", None, "blue"] * 10),
        pd.array([2**60, None, 2**60 + 1] * 10, "Int64"),
    ],
)
def test_a_dictionary_of_a_frames_columns_is_that_frame(library, cells):
    frame = library(pd.DataFrame({"kg": KG, "kind": cells}))
    assert_array_equal(ns.pairwise({x: frame[x] for x in ("kg", "kind")}), ns.pairwise(frame))


PARTS = [f"{a} {b}" for a in WORDS for b in WORDS]


@pytest.mark.parametrize("name", ["partnumeric", "part_num", "Part No"])
def test_numbers_that_were_given_out_are_codes(name):
    codes = np.random.default_rng(1).permutation(900)[:144]
    parts = pd.DataFrame({"name": PARTS, name: codes, "kg": np.sqrt(codes), "cm": codes / 7})
    assert set(roles(parts)) == {"kg", "cm"}
    assert roles(parts, units={name: 10})[name] == "number"
    yearly = pd.concat([parts.assign(year=year) for year in (2020, 2021, 2022)])
    assert roles(yearly)[name] == "category"
    assert ns.pairwise(yearly[:1], yearly)[0, 0] == 0


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("visitor_number", np.random.default_rng(1).integers(0, 900, 144)),  # some coincide
        ("visitor_number", np.random.default_rng(1).integers(0, 10**6, 144)),  # none would
        ("episode_number", np.random.default_rng(1).permutation(144)),
        ("rank", np.random.default_rng(1).permutation(900)[:144]),
    ],
)
def test_counts_and_orders_stay_numbers(name, values):
    assert roles({"name": PARTS, name: values, "kg": np.sqrt(values)})[name] == "number"


def test_short_letter_codes_beside_names_only_settle_ties():
    def weights(table):
        return [feature.weight for feature in metric().fit(table).schema.features]

    letters = [a + b + "D" for a in "ABCDE" for b in "UVWXYZ"]
    assert weights({"short": letters, "name": TITLES}) == [0.02, 1]
    assert weights({"short": letters, "notes": [title * 20 for title in TITLES]}) == [1, 0.1]


def test_things_of_one_model_are_no_duplicates():
    planes = pd.DataFrame(
        {"tail": [f"N{n}" for n in range(30)], "seats": [50, 90, 200] * 10, "age": [3, 9] * 15}
    )
    assert set(roles(planes)) == {"seats", "age"}
    found = ns.nets.duplicates(pd.concat([planes, planes[4:5]]), 0.1)
    assert [group.tolist() for group in found.groups] == [[4, 30]]


def test_an_id_may_be_called_a_number_too():
    values = np.random.default_rng(0).choice(90_000, (3, 50), replace=False)
    table = dict(zip(["pidnum", "gridnum", "grams"], values, strict=True))
    assert ns.tables.metric().fit_quietly(table).schema.used == ("gridnum", "grams")
