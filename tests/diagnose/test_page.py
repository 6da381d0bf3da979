"""The profile as text, JSON and HTML, the last in a real browser."""

import json
import os
import shutil
from html.parser import HTMLParser

import numpy as np
import pytest

import nearspace as ns

MARKUP = '"><script>document.title=1</script><img src=x onerror=document.title=1>'
COLUMN = f"{MARKUP}{{{{ 7*7 }}}} $x^$ `code`"
TITLE = f"</title>{MARKUP}\x1b[2J" + "w" * 150


@pytest.fixture(scope="module")
def report():
    rows = np.random.default_rng(0).normal(size=(400, 3))
    rows[7], rows[8:20] = 30, rows[0]
    table = {COLUMN: 1000 * rows[:, 0], "größe": rows[:, 1], "c" * 200: rows[:, 2]}
    labels = [f"#{row} {MARKUP}" for row in range(400)]
    return ns.profile(table, "euclidean", title=TITLE, labels=labels)


@pytest.fixture(scope="module")
def page(report, tmp_path_factory):
    path = tmp_path_factory.mktemp("page") / "report.html"
    assert report.to_html(path) == path.read_text("utf-8")
    return path


class Parsed(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.attributes, self.text = set(), [], ""
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.attributes += attributes

    def handle_data(self, data):
        self.text += data


@pytest.mark.parametrize("view", ["page", "notebook"])
def test_the_users_text_stays_text_and_nothing_is_fetched(report, page, view):
    parsed = Parsed(page.read_text("utf-8") if view == "page" else report._repr_html_())
    assert "script" not in parsed.tags
    assert ("html" in parsed.tags) == (view == "page")
    assert not [name for name, _ in parsed.attributes if name.startswith("on")]
    addresses = [value for name, value in parsed.attributes if name in ("src", "href")]
    assert addresses
    assert all(address.startswith("data:") for address in addresses)
    for text in (f"{COLUMN} decides", f"#7 {MARKUP}", "größe", "\\x1b[2J"):
        assert text in parsed.text


def test_the_terminal_summary_opens_with_verdicts_and_holds_no_control_codes(report):
    text = str(report)
    assert "\x1b" not in text
    assert text.split("\n\n")[1].startswith("! ")
    assert f"\n! {MARKUP[:20]}" in text
    assert max(map(len, text.split("\n"))) <= 80


def test_the_terminal_sets_each_example_above_its_neighbors_in_columns():
    rows = np.random.default_rng(0).integers(100, 999, (200, 20))
    report = ns.profile({f"m{i:02}": values for i, values in enumerate(rows.T)})
    header, *lines = str(report).partition("nearest neighbors\n")[2].split("\n")
    for row, line in zip(report.examples.groups[0].rows, lines, strict=False):
        assert (line.split()[0], line[header.index("m03") :][:3]) == (str(row), str(rows[row, 3]))
    assert f"shows {22 - len(header.split())} more columns" in str(report)


def test_sequences_of_different_lengths_are_shown_whole():
    def distance(a, b):
        return 100 * abs(len(a) - len(b)) + sum(abs(x - y) for x, y in zip(a, b, strict=False))

    random = np.random.default_rng(0)
    rows = [random.integers(9, size=size).tolist() for size in (3, 5, 7, 9) for _ in range(20)]
    report = ns.profile(rows, distance)
    groups = report.examples.groups
    assert len({len(rows[group.rows[0]]) for group in groups}) > 1
    for group in groups:
        assert group.cells == [[str(rows[row])] for row in group.rows]
        assert group.cells[0][0] in str(report)


def test_json_is_strict_and_holds_the_same_numbers(report):
    facts = json.loads(json.dumps(report.to_dict(), allow_nan=False))
    assert (facts["title"], facts["rows"], facts["sampled"]) == (TITLE, 400, 400)
    assert facts["weights"]["shares"] == report.weights.shares
    assert "hidden_weights" in [verdict["kind"] for verdict in facts["verdicts"]]
    assert facts["duplicates"]["exact"] == 12
    assert [size["rows"] for size in facts["costs"]["sizes"]] == [400, 4000, 40_000]
    expected = report.forecast.effort(n=4000)
    assert facts["costs"]["sizes"][1].items() >= vars(expected).items()


@pytest.mark.parametrize("rows", [999, 1000])
def test_the_text_of_a_small_profile_builds_no_trial_index(monkeypatch, rows):
    tried = []
    effort = ns.diagnose.Effort(rows, "kdtree", 12.0)
    monkeypatch.setattr(ns.diagnose.Forecast, "effort", lambda *_, **n: tried.append(n) or effort)
    text = str(ns.profile(np.random.default_rng(0).random((rows, 2))))
    assert bool(tried) == ("measures about 12 of" in text) == (rows == 1000)


@pytest.mark.parametrize(
    ("rows", "verdict"),
    [([[1, 2], [4, 6]], "too little to judge"), (np.ones((50, 2)), "of the rows are copies")],
)
def test_a_page_says_what_it_left_out(rows, verdict):
    text = Parsed(ns.profile(rows).to_html()).text
    assert verdict in text
    assert "dimension" in text.partition(": this needs 20 different rows")[0].split("\n")[-1]


@pytest.fixture(scope="module")
def browser():
    chromium, driver = shutil.which("chromium"), shutil.which("chromedriver")
    if not (chromium and driver):
        pytest.skip("chromium and chromedriver are not on PATH")
    webdriver = pytest.importorskip("selenium.webdriver")
    options = webdriver.ChromeOptions()
    options.binary_location = chromium
    for flag in ("headless", "disable-gpu", "disable-background-networking", "no-first-run"):
        options.add_argument(f"--{flag}")
    options.add_argument("--host-resolver-rules=MAP * ~NOTFOUND")  # there is no network to use
    if hasattr(os, "geteuid") and os.geteuid() == 0:
        options.add_argument("--no-sandbox")  # Chromium has none for root
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    with webdriver.Chrome(options, webdriver.ChromeService(driver)) as browser:
        yield browser


@pytest.mark.parametrize(("width", "abreast"), [(1280, 3), (768, 2), (360, 1)])
def test_in_a_browser_the_page_fits_and_shows_every_chart(browser, page, width, abreast):
    screen = {"width": width, "height": 800, "deviceScaleFactor": 1, "mobile": width < 500}
    browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", screen)
    browser.get(page.as_uri())

    def each(selector, expression):
        script = f"return [...document.querySelectorAll('{selector}')].map(e => {expression})"
        return browser.execute_script(script)

    assert browser.title.startswith(f"</title>{MARKUP}")
    assert browser.get_log("browser") == []  # a blocked or failed request would be logged
    assert each("html", "e.scrollWidth")[0] <= width
    assert not any(each(".card", "e.scrollWidth > e.clientWidth"))
    assert each("img", "e.naturalWidth > 0 && e.width > 250") == [True]
    assert len(set(each(".grid > .card", "e.offsetLeft"))) == abreast
    assert any(COLUMN in text for text in each(".verdict.warning h2", "e.innerText"))
    assert each(".verdict", "e.offsetTop")[0] < 800
