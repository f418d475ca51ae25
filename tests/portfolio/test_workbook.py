import zipfile

import fastexcel
import polars as pl
import pytest

from nextbar.core.errors import NextbarError
from nextbar.data.findings import Finding
from nextbar.portfolio.assess import assess, assess_live
from nextbar.portfolio.figures import findings_table
from nextbar.portfolio.workbook import write_workbook
from tests.portfolio.synthetic import forecasts_of, multivariate_t, panel_of, positions_of

PANEL = panel_of(multivariate_t(300, 2))
FORECASTS = forecasts_of(PANEL, 80)
ROWS = ("=1+1", "A0", 1e6), ("=1+1", "A1", -2e5), ("007", "A1", 5e4)
HELD = positions_of(*ROWS, columns=("portfolio", "asset", "value"))


def sheets(path):
    workbook = fastexcel.read_excel(path)
    return {
        name: workbook.load_sheet(name, header_row=3).to_polars() for name in workbook.sheet_names
    }


def test_the_workbook_holds_the_figures_keeps_names_text_and_repeats(tmp_path):
    books = assess(HELD, FORECASTS, PANEL)
    findings = findings_table([Finding("A0", None, "gap", "{=SUM(A1)}", "https://example.org")])
    for name in ("a.xlsx", "b.xlsx"):
        write_workbook(tmp_path / name, books, findings)
    read = sheets(tmp_path / "a.xlsx")
    assert read["Books"]["Book"].to_list() == ["=1+1", "007"]
    assert read["Books"]["VaR 99%"].to_list() == pytest.approx(books.today["var99"].to_list())
    assert read["Contributions"]["ES 97.5%"].sum() == pytest.approx(books.today["es975"].sum())
    assert len(read["Exceptions"]) == len(books.exceptions) and len(read["Tests"]) == 8
    assert dict(read["Method"].rows())["Model age"] == "759 days at the newest price"
    assert (tmp_path / "a.xlsx").read_bytes() == (tmp_path / "b.xlsx").read_bytes()
    with zipfile.ZipFile(tmp_path / "a.xlsx") as archive:
        text = b"".join(archive.read(name) for name in archive.namelist())
        assert {entry.date_time[0] for entry in archive.infolist()} == {1980}
    assert b"</f>" not in text
    assert b"<hyperlink" not in text and b">2023-12-29T00:00:00Z</dcterms:created>" in text


def test_without_positions_or_a_backtest(tmp_path):
    write_workbook(path := tmp_path / "risk.xlsx", assess(None, FORECASTS, PANEL))
    assert list(read := sheets(path)) == ["Assets", "Findings", "Method"]
    assert read["Assets"]["VaR 99%"].to_list() == pytest.approx([0.02573] * 2, rel=1e-3)
    write_workbook(path, assess_live(HELD, FORECASTS, PANEL))
    assert {"Books", "Contributions"} <= (names := set(sheets(path))) and "Tests" not in names


def test_an_assets_event_and_short_history_stand_beside_its_risk(tmp_path):
    marked = pl.col("asset") == "A0"
    rows = FORECASTS.with_columns(
        event=pl.when(marked).then(pl.lit("earnings")), new_listing=marked
    )
    write_workbook(path := tmp_path / "risk.xlsx", assess(None, rows, PANEL))
    assert sheets(path)["Assets"]["Note"].to_list() == ["event: earnings; newly listed", None]


def test_a_path_that_cannot_be_written_is_a_clear_error(tmp_path):
    (tmp_path / "risk.xlsx").mkdir()
    with pytest.raises(NextbarError, match="cannot be written"):
        write_workbook(tmp_path / "risk.xlsx", assess(None, FORECASTS, PANEL))
