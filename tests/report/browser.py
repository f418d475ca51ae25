"""Open a report in headless Chromium, as a reader would."""

import shutil
from contextlib import contextmanager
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


@contextmanager
def opened(path, viewport=LAPTOP):
    """The drawn page. On leaving, it must have logged no error and asked for nothing."""
    playwright = pytest.importorskip("playwright.sync_api")
    if not (chromium := shutil.which("chromium")):
        pytest.skip("Chromium is not installed")
    url, faults, requests = Path(path).resolve().as_uri(), [], []
    with playwright.sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=chromium, args=_QUIET)
        page = browser.new_context(viewport=viewport, offline=True).new_page()
        page.on("console", lambda m: m.type in ("error", "warning") and faults.append(m.text))
        page.on("pageerror", lambda error: faults.append(str(error)))
        page.on("dialog", lambda dialog: (faults.append(dialog.message), dialog.dismiss()))
        page.on("request", lambda request: requests.append(request.url))
        page.goto(url)
        settle(page)
        yield page
        browser.close()
    assert not faults, faults
    assert [asked for asked in requests if not asked.startswith(("data:", "blob:"))] == [url]


def settle(page):
    page.wait_for_selector("body[aria-busy=false]", timeout=120_000)
    assert page.eval_on_selector_all(".chart", _BLANK) == []


def pick(page, index):
    page.select_option("#asset", index=index)
    settle(page)


def plotted(page, chart):
    """The traces of the first chart of that name."""
    return page.eval_on_selector(f"[data-chart={chart}]", "chart => chart.data")


def check_page(page):
    """Every chart is drawn, the picker changes the asset, and a phone needs no sideways scroll.

    Returns the names of the charts that were drawn for the first asset.
    """
    drawn = page.eval_on_selector_all(".chart:not(.empty)", "all => all.map(c => c.dataset.chart)")
    assert {"contest", "calibration", "history", "equity"} <= set(drawn)

    names, before = page.locator("#asset option").all_text_contents(), plotted(page, "history")
    pick(page, len(names) - 1)
    assert set(page.locator(".asset-name").all_text_contents()) == {names[-1]}
    assert len(names) == 1 or plotted(page, "history")[0]["y"] != before[0]["y"]

    page.eval_on_selector_all("details", "all => all.forEach(one => one.open = true)")
    page.set_viewport_size(PHONE)
    assert page.evaluate("document.documentElement.scrollWidth") <= PHONE["width"]
    return drawn


def check_report(path):
    """Fail unless the report at `path` works. Skips where there is no Chromium."""
    with opened(path) as page:
        return check_page(page)
