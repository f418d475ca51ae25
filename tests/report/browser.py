"""Open a report in headless Chromium, as a reader would.

python -m tests.report.browser reports/index.html docs/report.png

takes the README's picture.
"""

import shutil
import sys
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path

import pytest

LAPTOP, PHONE = {"width": 1366, "height": 768}, {"width": 390, "height": 844}
_QUIET = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-quic",
    "--disable-sync",
    "--no-first-run",
]
# The charts that have neither marks nor words on why not.
_BLANK = """charts => charts
    .filter(chart => chart.classList.contains("empty") ? !chart.textContent
        : !chart.querySelector(".js-line, .js-fill, .point, .hm image"))
    .map(chart => chart.dataset.chart)"""
_ROWS = """table => {
    const headings = [...table.tHead.rows[0].cells].map(cell => cell.textContent);
    return [...table.tBodies[0].rows].map(row =>
        Object.fromEntries([...row.cells].map((cell, k) => [headings[k], cell.textContent])));
}"""


@contextmanager
def chromium():
    playwright = pytest.importorskip("playwright.sync_api")
    if not (program := shutil.which("chromium")):
        pytest.skip("Chromium is not installed")
    with playwright.sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=program, args=_QUIET)
        yield browser
        browser.close()


@contextmanager
def opened(browser, path, viewport=LAPTOP, **options):
    """The drawn page. On leaving, it must have logged no error and asked for nothing."""
    url, faults, requests = Path(path).resolve().as_uri(), [], []
    with browser.new_context(viewport=viewport, offline=True, **options) as context:
        page = context.new_page()
        page.on("console", lambda m: m.type in ("error", "warning") and faults.append(m.text))
        page.on("pageerror", lambda error: faults.append(str(error)))
        page.on("dialog", lambda dialog: (faults.append(dialog.message), dialog.dismiss()))
        page.on("request", lambda request: requests.append(request.url))
        page.goto(url)
        settle(page)
        yield page
    assert not faults, faults
    assert {asked for asked in requests if not asked.startswith(("data:", "blob:"))} == {url}


def settle(page):
    page.wait_for_selector("body[aria-busy=false]", timeout=120_000)
    assert page.eval_on_selector_all(".chart", _BLANK) == []


def until(page, chart, condition):
    """Wait for JavaScript about that `chart`. Playwright's way needs eval, which the page bars."""
    script = f"""async chart => {{
        for (let tries = 0; tries < 2000; tries++) {{
            if ({condition}) return true;
            await new Promise(resume => setTimeout(resume, 30));
        }}
    }}"""
    assert page.eval_on_selector(f"[data-chart={chart}]", script), condition


def pick(page, **choices):
    """A `horizon`, an `asset` or a `book`."""
    for choice, value in choices.items():
        page.select_option(f"#pick-{choice}", value=str(value))
    settle(page)


def plotted(page, chart):
    """The traces of the first chart of that name, by their names."""
    traces = page.eval_on_selector(f"[data-chart={chart}]", "chart => chart.data")
    return {trace.get("name"): trace for trace in traces}


def rows(page, label):
    """Those of the table with that label at the chosen horizon, by heading. It may have none."""
    table = page.locator(f'[aria-label="{label}"]:not([data-horizon][hidden] *) > table')
    return table.evaluate(_ROWS) if table.count() else []


def answer(page, topic):
    """A line of the first screen."""
    return page.inner_text(f"[data-horizon]:not([hidden]) [data-topic={topic}]")


def open_details(page):
    page.eval_on_selector_all("details", "all => all.forEach(one => one.open = true)")


def check_page(page):
    """Every chart is drawn, the picker changes the asset, and a phone needs no sideways scroll.

    Returns the names of the charts that were drawn for the first asset.
    """
    drawn = page.eval_on_selector_all(".chart:not(.empty)", "all => all.map(c => c.dataset.chart)")
    assert {"contest", "calibration", "history", "equity"} <= set(drawn)

    names = page.locator("#pick-asset option").all_text_contents()
    before = plotted(page, "history")["price"]["y"]
    pick(page, asset=names[-1])
    assert set(page.locator("[data-name=asset]").all_text_contents()) == {names[-1]}
    assert len(names) == 1 or plotted(page, "history")["price"]["y"] != before

    open_details(page)
    page.set_viewport_size(PHONE)
    assert page.evaluate("document.documentElement.scrollWidth") <= PHONE["width"]
    return drawn


def check_report(path):
    """Fail unless the report at `path` works. Skips where there is no Chromium."""
    with chromium() as browser, opened(browser, path) as page:
        return check_page(page)


def take_picture(report, picture):
    """The first screen and the chart after it, as they looked on the day of the newest price."""
    with chromium() as browser, opened(browser, report, {"width": 1280, "height": 800}) as page:
        page.clock.set_fixed_time(datetime.fromisoformat(page.get_attribute("#age", "data-since")))
        page.reload()
        settle(page)
        end = page.locator("#books figure" if page.query_selector("#books") else "#forecasts")
        box = end.bounding_box()
        clip = {"x": 0, "y": 0, "width": 1280, "height": box["y"] + box["height"] + 14}
        page.screenshot(path=picture, full_page=True, clip=clip)


if __name__ == "__main__":
    take_picture(*sys.argv[1:])
