"""The analyst's page, in a browser. Opening one is slow, so the tests share it."""

import re
from datetime import datetime

import polars as pl
import pytest

from nextbar.workspace import files
from tests.report.browser import (
    LAPTOP,
    PHONE,
    answer,
    open_details,
    opened,
    pick,
    plotted,
    rows,
    settle,
    until,
)
from tests.report.conftest import BOLD, CRASH, DAYS, SCRIPT, SHORT, SPLIT

MOVES = "[data-chart=moves]"


@pytest.fixture(scope="module")
def shared(browser, workspace):
    with opened(browser, workspace / files.REPORT) as page:
        yield page


@pytest.fixture
def page(shared):
    """At its top, and at the first horizon."""
    pick(shared, horizon=1)
    shared.evaluate("scrollTo(0, 0)")
    return shared


def figure(text):
    return float(re.sub("[,%]", "", text).replace("−", "-"))


def ranges(page):
    """What the chart of moves shows: two days, and two values."""
    x, y = page.eval_on_selector(MOVES, "c => [c.layout.xaxis.range, c.layout.yaxis.range]")
    return [day[:10] for day in x], y


def test_the_first_screen_has_the_books_and_every_answer(page, run):
    box = page.locator("#today").bounding_box()
    assert box["y"] + box["height"] <= LAPTOP["height"]
    assert page.locator("h1:visible").inner_text().startswith("1 finding needs a decision.")
    assert f"halved, {DAYS[SPLIT]}" in answer(page, "Data")
    assert f"Core lost {run.books.exceptions['loss'][0]:,.0f} USD on {DAYS[-1]}" in answer(
        page, "Exceptions"
    )
    assert f"Prices end at {DAYS[-1]}. The weights saw prices through 2017-12-29" in answer(
        page, "Age"
    )
    days = (datetime.now() - run.newest_time).days
    assert figure(page.inner_text("#age").split()[1]) == pytest.approx(days, abs=1)
    for horizon in run.horizons:
        pick(page, horizon=horizon)
        today = run.books.today.filter(horizon=horizon).sort("var99", descending=True)
        for shown, row in zip(rows(page, "The books"), today.to_dicts(), strict=True):
            assert shown["Book"] == row["portfolio"]
            assert figure(shown["VaR 99%"]) == round(row["var99"])
            assert figure(shown["ES 97.5%"]) == round(row["es975"])
            change = 100 * (row["es975"] / row["previous_es975"] - 1)
            assert figure(shown["ES change"]) == pytest.approx(change, abs=0.051)
        assert ("earnings on 2018-11-07 (steady)" in answer(page, "Events")) == (horizon == 5)


def test_what_is_worse_at_another_horizon_is_not_hidden(page):
    pointer = page.locator(".elsewhere:visible")
    assert pointer.inner_text() == "See also 5 bars ahead. 1 asset has an event within 5 bars."
    pointer.get_by_role("button").click()
    settle(page)
    assert "1 asset has an event" in answer(page, "Events")


def test_names_stay_text(page, run):
    assert page.title() == "<i>mine</i>"
    assert page.locator("#pick-asset option").all_text_contents() == run.assets
    pick(page, asset=BOLD, book="<u>Hedge</u>")
    assert page.inner_text("#asset h2") == f"{BOLD}, 1 bar ahead"
    assert [row["Asset"] for row in rows(page, "Positions")] == ["halved"]
    assert page.locator("main :is(img, i, u, script), th b").count() == 0


@pytest.mark.parametrize("horizon", [1, 5])
def test_the_count_of_failing_assets_equals_those_marked_and_named(page, run, horizon):
    pick(page, horizon=horizon)
    risk = run.tables["risk"].filter(model="best", horizon=horizon)
    failing = set(risk.filter(pl.any_horizontal(pl.col("^kupiec.*$") < 0.05))["asset"])
    assert horizon == 5 or "steady" in failing
    (said,) = re.findall(r"(\d+) of \d+ assets? fail", answer(page, "Backtest")) or [0]
    assert int(said) == len(failing)
    for label in ("Forecasts", "Backtest of each asset"):
        marked = {row["Asset"] for row in rows(page, label) if "fails at" in row["Backtest"]}
        assert marked == failing
    named = rows(page, "Failing assets")
    assert {row["Asset"] for row in named} == failing
    assert all(f"The {row['Level'].split(',')[0]} VaR" in row["Reason"] for row in named)


def test_an_exception_is_dated_the_day_of_the_loss_and_sized_against_its_var(page, run):
    pick(page, asset=SCRIPT, book="Core")
    day, eve = str(DAYS[CRASH]), str(DAYS[CRASH - 1])
    origin = datetime.fromisoformat(eve)
    made = run.forecasts.filter(model="best", asset=SCRIPT, horizon=1, time=origin).collect()
    var = 100 * (1 - made["q0.01"] / made["close"]).item()
    for label in ("Exceptions of the assets", "Exceptions of the chosen asset"):
        own = (row for row in rows(page, label) if row.get("Asset", SCRIPT) == SCRIPT)
        (row,) = (row for row in own if row["Day of the loss"] == day)
        assert (row["Forecast from"], row["Hurts"], row["Move"]) == (eve, "long", "−7.69%")
        assert figure(row["VaR 99%"]) == pytest.approx(var, abs=0.0051)
    for label in ("Exceptions of the books", "Exceptions of the chosen book"):
        assert day in [row["Day of the loss"] for row in rows(page, label)]
    for chart in ("moves", "book_moves"):
        marks = plotted(page, chart)["past VaR 99%"]
        worst = marks["y"].index(min(marks["y"]))
        assert marks["x"][worst] == day
        assert "against VaR 95% of" in marks["text"][worst]
    listed = run.tables["exceptions"].filter(asset=SCRIPT, horizon=1)
    assert len(rows(page, "Exceptions of the chosen asset")) == len(listed)


def test_a_zoom_fits_the_other_axis_and_a_double_click_returns_to_this_asset(page):
    pick(page, asset="listed")
    pick(page, asset=SCRIPT)
    page.locator(MOVES).scroll_into_view_if_needed()
    (whole, tall), box = ranges(page), page.locator(f"{MOVES} .nsewdrag").bounding_box()
    x, y = box["x"] + 0.6 * box["width"], box["y"] + box["height"] / 2
    page.mouse.move(x, y)
    page.mouse.down()
    page.mouse.move(x + 0.2 * box["width"], y, steps=2)
    page.mouse.up()
    until(page, "moves", "chart.layout.yaxis.range[0] > -6")
    (first, last), (low, high) = ranges(page)
    moves = plotted(page, "moves")["move"]
    within = [y for x, y in zip(moves["x"], moves["y"], strict=True) if first < x < last]
    assert str(DAYS[CRASH]) < first
    assert low < min(within) < max(within) < high

    # The two clicks of a real double click can be too far apart on a busy machine.
    page.eval_on_selector(MOVES, "chart => { chart._context.doubleClickDelay = 60000 }")
    page.mouse.dblclick(x, y)
    until(page, "moves", "chart.layout.yaxis.range[0] < -7.69")
    assert ranges(page)[0] == whole
    assert ranges(page)[1] == pytest.approx(tall, rel=0.1)

    page.locator("#asset").get_by_role("button", name="last 5%").click()
    assert ranges(page)[0][0] > str(DAYS[-40])


def test_the_data_section_gives_dates_definitions_and_true_reasons(page, run):
    found = {row["Asset"]: row for row in rows(page, "Findings that bear on today")}
    assert (found["halved"]["Date"], found["halved"]["Kind"]) == (str(DAYS[SPLIT]), "doubt")
    assert "params.yaml" in found["halved"]["To settle it"]
    assert "it has 50 bars" in found[SHORT]["What was found and done"]
    assert "It has 100 bars" in found["listed"]["What was found and done"]
    assert len(rows(page, "Findings that bear on today") + rows(page, "Other findings")) == len(
        run.findings
    )
    counts = set(rows(page, "Data quality")[0]) - {"Asset", "Status", "Bars", "First", "Last"}
    assert set(page.locator("#data dt").all_text_contents()) == counts - {"Reason"} != set()
    assert "Each bar was checked" in page.inner_text("#data")
    assert "Only 6 bars were replayed." in page.inner_text("#audit")


@pytest.mark.parametrize(
    ("term", "meaning"),
    [
        (r"\bVaR\b", "value at risk"),
        (r"\bES\b", "expected shortfall"),
        (r"\b1 bar\b", "one row of prices: here, 1 day"),
        ("GARCH", "standard volatility model"),
        (r"\bHAR\b", "regression on recent ranges"),
        ("Kupiec", "counts the losses beyond VaR"),
        ("Pinball", "error of the whole forecast range"),
        ("Corrected p", "allowing for how many"),
    ],
)
def test_a_term_is_explained_where_it_is_first_met(shared, term, meaning):
    pick(shared, horizon=1)
    text = shared.inner_text("main")
    assert meaning in text[re.search(term, text, re.IGNORECASE).start() :][:200]


def test_an_old_forecast_is_marked_and_a_negative_price_has_no_percent(page):
    forecasts = {row["Asset"]: row for row in rows(page, "Forecasts")}
    assert list(forecasts)[-1] == "delisted"
    assert [name for name, row in forecasts.items() if "old" in row["Note"]] == ["delisted"]
    assert "not all for the same day" in page.inner_text("#forecasts .warning")
    assert figure(forecasts["=1+1"]["Last close"]) == -3
    assert 1 < float(forecasts["=1+1"]["VaR 99%"]) < 4
    pick(page, asset="=1+1")
    assert max(map(abs, plotted(page, "moves")["move"]["y"])) < 5
    pick(page, asset="delisted")
    assert page.inner_text(MOVES) == "This asset has no test rows."


def test_focus_follows_a_jump_and_never_hides_under_the_header(page):
    def focused():
        return page.evaluate("""() => {
            const box = document.activeElement.getBoundingClientRect();
            return {section: document.activeElement.closest("section")?.id, top: box.top};
        }""")

    header = page.locator("nav").bounding_box()["height"]
    page.locator("#forecasts button:visible", has_text="steady").press("Enter")
    assert page.input_value("#pick-asset") == "steady"
    page.keyboard.press("Tab")
    assert focused()["section"] == "asset"
    page.locator("nav a", has_text="Backtest").press("Enter")
    assert focused()["section"] == "backtest"
    for _ in range(25):
        page.keyboard.press("Shift+Tab")
        assert focused()["top"] >= header
    settle(page)


def test_choices_survive_reload_and_back(page, run):
    pick(page, asset=BOLD, horizon=5)
    made = run.forecasts.filter(model="best", asset=BOLD, time=run.newest_time).collect()
    page.reload()
    settle(page)

    def shown():
        (point,) = list(plotted(page, "fan").values())[-1]["y"]
        return page.inner_text("#asset h2"), pytest.approx(point, rel=1e-6)

    assert shown() == (f"{BOLD}, 5 bars ahead", made.filter(horizon=5)["forecast"].item())
    page.go_back()
    settle(page)
    assert shown() == (f"{BOLD}, 1 bar ahead", made.filter(horizon=1)["forecast"].item())
    assert page.locator('[data-horizon="5"]:visible').count() == 0


def test_a_phone_shows_every_bar_and_says_which_tables_are_cut_off(page, run):
    pick(page, asset=SCRIPT)
    open_details(page)
    page.set_viewport_size(PHONE)
    until(page, "moves", "chart.querySelector('svg')?.clientWidth < 390")
    settle(page)
    assert page.evaluate("document.documentElement.scrollWidth") <= PHONE["width"]
    tested = run.tables["scores"].filter(model="best", asset=SCRIPT, horizon=1)["rows"].item()
    assert len(plotted(page, "moves")["move"]["x"]) == tested
    assert ranges(page)[0][0] <= "2016-07-04"
    tables = page.locator(".table:visible").evaluate_all("""all => all.map(frame => {
        const {scrollWidth, clientWidth, scrollHeight, clientHeight} = frame.firstChild;
        return [scrollWidth > clientWidth + 1, scrollHeight > clientHeight + 1, frame.innerText];
    })""")
    assert {(wide, tall) for wide, tall, _ in tables} >= {(True, True), (True, False)}
    for wide, tall, text in tables:
        assert ("Scroll for more columns" in text, "Scroll for all" in text) == (wide, tall)
    page.set_viewport_size(LAPTOP)


def test_the_dark_theme_reaches_the_charts_and_paper_is_light_and_whole(page):
    def brightness(selector):
        colour = page.eval_on_selector(selector, "one => getComputedStyle(one).backgroundColor")
        return int(re.search(r"\d+", colour)[0])

    pick(page, asset=SCRIPT)
    open_details(page)
    page.emulate_media(color_scheme="dark")
    until(page, "moves", "chart.layout?.paper_bgcolor < '#3'")
    assert max(brightness("body"), brightness(f"{MOVES} svg")) < 50

    page.evaluate("dispatchEvent(new Event('beforeprint'))")
    page.emulate_media(media="print")
    assert brightness(f"{MOVES} svg") == 255
    edges = "all => all.map(one => one.getBoundingClientRect().right)"
    assert max(page.locator("table:visible, .main-svg").evaluate_all(edges)) <= 701
    cut = "all => all.filter(one => one.scrollHeight > one.clientHeight + 1).length"
    assert page.locator(".scroll").evaluate_all(cut) == 0
    assert ranges(page)[0][1] >= str(DAYS[-1])
    page.emulate_media(media="screen", color_scheme="light")
    page.evaluate("dispatchEvent(new Event('afterprint'))")
    settle(page)
