"""`nextbar predict`, in a workspace that holds a saved forecaster and its price files."""

import shutil
import warnings
from pathlib import Path

import fastexcel
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from typer.testing import CliRunner

import nextbar
from nextbar.cli import app
from nextbar.core.errors import NextbarError
from nextbar.core.tables import read_csv
from nextbar.data.levels import VALUES
from nextbar.portfolio.journal import read_journal, review
from nextbar.portfolio.workbook import write_workbook
from nextbar.workspace import files
from tests.pipeline.workspace import REPOSITORY, examples, set_params, shell

RELEASED = REPOSITORY / "tests/released/format_1"


def predict(*arguments, status=0):
    done = CliRunner().invoke(app, ["predict", *map(str, arguments)], catch_exceptions=False)
    assert done.exit_code == status, done.output
    return done.output


def download(prices, **falls):
    """`falls` scale an asset's whole newest bar."""
    for ticker in ("AAA", "BBB"):
        bars = prices.xs(ticker, axis=1, level="Ticker").copy()
        bars.loc[bars.index[-1], ["Open", "High", "Low", "Close"]] *= falls.get(ticker, 1)
        bars.to_csv(files.RAW / f"{ticker}.csv")


def contents():
    return {p: p.read_bytes() for p in Path().rglob("*") if p.is_file() and p.parts[0][0] != "."}


@pytest.fixture(autouse=True)
def workspace(run, prices, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copy(REPOSITORY / "params.yaml", tmp_path)
    run.forecaster.save(files.FORECASTER)
    files.RAW.mkdir(parents=True)
    files.POSITIONS_FILE.write_text("asset,value\nAAA,1000000\nBBB,-400000\n")
    download(prices)


def test_it_shows_each_horizon_and_book(run):
    output = predict()
    assert f"best, 10 bars ahead, trained through {run.forecaster.trained_through:%F}" in output
    for row in run.latest.iter_rows(named=True):
        words = row["asset"], f"{row['target_time']:%F}", f"{row['var99']:.2%}"
        assert any(all(word in line for word in words) for line in output.splitlines())
    assert all(f"{var:,.0f}" in output for var in run.books.today["var99"])
    assert not files.JOURNAL.exists()

    Path("what if.csv").write_text("Ticker;Market value\nAAA;2000000\nBBB;-800000\n")
    assert f"{2 * run.books.today['var99'][0]:,.0f}" in predict("--positions", "what if.csv")
    with pytest.raises(NextbarError, match="Drop --record"):
        predict("--positions", "what if.csv", "--record")
    assert "--positions data/positions.csv" in predict(files.RAW / "AAA.csv")
    files.POSITIONS_FILE.unlink()
    assert "Books" not in predict()


def test_the_suffix_gives_the_format(run):
    for name in ("a.csv", "a.PARQUET", "a.xlsx") * 2:  # An earlier one is replaced.
        predict("--model", "garch", "--output", name)
    table = pl.read_parquet("a.PARQUET")
    released = pl.read_csv(RELEASED / "five_bars/forecasts.csv").columns
    assert {*released, "drift", "horizon", "target_time", "var95", "var99"} <= set(table.columns)
    live = run.forecasts.filter(model="garch", time=table["time"][0])
    book = fastexcel.read_excel("a.xlsx")
    assert {"Books", "Positions", "Findings"} <= set(book.sheet_names)
    sheet = book.load_sheet("Forecasts", header_row=3).to_polars()
    for written in (table, read_csv(Path("a.csv")), sheet):
        assert written.columns == table.columns
        assert_frame_equal(written[list(VALUES)], live[list(VALUES)])
    with pytest.raises(NextbarError, match=r"end it with \.csv, \.parquet or \.xlsx"):
        predict("--output", "a.json")


@pytest.mark.parametrize(
    "arguments",
    [
        "--output data/raw/AAA.csv",
        "--output data/raw/new.csv",
        "--output data/positions.csv",
        "--output data/positions.xlsx",
        "--output params.yaml",
        "--output data/journal.sqlite",
        "--output inbox/AAA.csv",
        "--output to_prices.csv",
        "--output to_params.csv",
        "--output to_journal.parquet",
        "--output to_journal.xlsx",
        "--output hard.csv",
        "--output to_raw/new.csv",
        "--output vendor/new.csv",
        "inbox --output inbox/AAA.csv",
        "inbox --output inbox/../inbox/new.csv",
        "inbox/AAA.csv --output inbox/AAA.csv",
        "--positions mine.csv --output mine.csv",
    ],
)
def test_the_output_overwrites_no_input(arguments):
    shutil.copytree(files.RAW, "inbox")
    shutil.copytree(files.RAW, "vendor")
    shutil.copy(files.POSITIONS_FILE, "mine.csv")
    files.JOURNAL.write_bytes(b"SQLite format 3\0")
    Path("hard.csv").hardlink_to(files.RAW / "BBB.csv")
    links = {"to_prices.csv": files.RAW / "AAA.csv", "to_params.csv": "params.yaml"}
    links |= {"to_journal.parquet": files.JOURNAL, "to_journal.xlsx": files.JOURNAL}
    for link, target in (links | {"to_raw": files.RAW, "data/raw/linked": "../../vendor"}).items():
        Path(link).symlink_to(target)
    before = contents()
    with pytest.raises(NextbarError, match=r"choose another|names no format"):
        predict(*arguments.split())
    assert contents() == before


def test_a_false_last_close_is_told_and_only_a_scheduler_gets_a_status(prices):
    predict("--strict")
    wrong = prices.copy()
    wrong.loc[wrong.index[-1], ("Close", "AAA")] *= 10
    download(wrong)
    assert f"AAA, {prices.index[-1]:%F}: The close went from" in predict()
    predict("--strict", status=3)


def test_a_ruling_takes_effect_without_training(prices, run):
    closes = prices["Close", "AAA"].copy()
    closes.iloc[-1] *= 0.37
    closes.rename("Price in USD").to_frame().assign(Other=1).to_csv(files.RAW / "AAA.csv")
    set_params(Path(), {"ingest": {"columns": {"Price in USD": "close"}}})
    assert "cannot settle" in predict("--strict", "--output", "doubted.parquet", status=3)
    ruling = {f"{prices.index[-1]:%F}": 1 / 0.37}
    set_params(Path(), {"clean": {"splits": {"AAA": ruling}}})
    assert "cannot settle" not in predict("--strict", "--output", "ruled.parquet")
    doubted, ruled = (
        pl.read_parquet(f"{name}.parquet")["var99"][0] for name in ("doubted", "ruled")
    )
    assert ruled < 0.8 * doubted
    set_params(Path(), {"clean": {"splits": {"AAB": ruling}}})
    assert "names AAB, which is no asset" in predict("--strict", status=3)


def test_todays_events_and_empty_downloads_show(run):
    (files.RAW / "events").mkdir()
    day = run.latest["target_time"][0].date()
    (files.RAW / "events/earnings.csv").write_text(f"asset,date,timing\nAAA,{day},before\n")
    (files.RAW / "CCC.csv").write_text("Date,Close\n")
    output = predict("--output", "today.parquet")
    assert "earnings" in output and "CCC.csv" in output
    assert pl.read_parquet("today.parquet")["event"].to_list() == ["earnings", None] * 2


@pytest.mark.parametrize(("asset", "status"), [("AAA", 3), ("BBB", 4)])
def test_a_breach_is_new_once_and_listed_afterwards(run, later_prices, asset, status):
    """The book is short of BBB, so only that asset's own forecast is breached by its fall."""
    assert "6 new forecasts" in predict("--record")
    first = read_journal(files.JOURNAL)
    assert "0 new forecasts" in predict("--record")
    fall = 2 * run.latest.filter(asset=asset)["var99"][0]
    download(later_prices[:781], **{asset: 1 - fall})
    assert "breached, new" in predict()
    output = predict("--record", status=status)
    assert any(line.startswith(asset) and "breached, new" in line for line in output.splitlines())
    output = predict("--record")
    assert "breached" in output and "breached, new" not in output
    assert_frame_equal(read_journal(files.JOURNAL)[:6], first)
    assert len(read_journal(files.JOURNAL)) == 12


def test_the_manuals_scheduler_lets_an_assets_breach_pass(run, later_prices):
    predict("--record")
    download(later_prices[:781], BBB=1 - 2 * run.latest.filter(asset="BBB")["var99"][0])
    assert "breached, new" in shell(Path(), examples("morning.md", "sh")[1])


def test_named_files_leave_the_other_assets_records_unjudged(later_prices):
    predict("--record")
    download(later_prices)
    assert "The journal: 6 held." in predict()
    assert "The journal: 2 held." in predict(files.RAW / "AAA.csv")
    for name, rows in {"later": slice(785, None), "earlier": slice(770)}.items():
        bars = nextbar.read(files.RAW / "AAA.csv")[rows]
        bars = bars.with_columns(doubtful=False, filled=False, retracted=False, factor=1.0)
        assert review(files.JOURNAL, bars).is_empty(), name


@pytest.mark.parametrize("oddity", ["none", "holiday", "false bar"])
def test_the_workbooks_changes_are_the_pipelines(run, prices, oddity):
    bars, before = nextbar.read(prices), prices.index[-2]
    odd = (pl.col("asset") == "AAA") & (pl.col("time") == before)
    if oddity == "holiday":
        bars = bars.filter(~odd)
    elif oddity == "false bar":
        bars = bars.with_columns(close=pl.when(odd).then(10 * pl.col("close")).otherwise("close"))
    held = {"AAA": 1e6, "BBB": -4e5} if oddity != "false bar" else {"AAA": 1e6}
    with warnings.catch_warnings(action="ignore"):
        whole = nextbar.run(bars, run.params, positions=held)
        nextbar.outlook(whole.forecaster, bars, positions=held).write("today.xlsx")
    write_workbook(Path("risk.xlsx"), whole.books)
    ours, theirs = (
        pl.read_excel(name, sheet_name="Books", read_options={"header_row": 3})
        for name in ("today.xlsx", "risk.xlsx")
    )
    assert ours["Change in VaR 99%"].abs().min() > 1
    assert_frame_equal(ours, theirs, abs_tol=0.05)


def test_a_place_that_cannot_be_written_is_named(run, prices, monkeypatch):
    monkeypatch.setitem(vars(run), "_studied", run._artifacts)  # The audit is slow.
    today = nextbar.outlook(run.forecaster, prices)
    writers = dict.fromkeys(("a.csv", "a.parquet", "a.xlsx"), today.write)
    for name, write in (writers | {"saved": run.forecaster.save, "a.html": run.report}).items():
        for folder, cause in {"params.yaml": "a file stands", "x" * 300: "File name too"}.items():
            with pytest.raises(NextbarError, match=f"{folder}/{name} cannot be written: {cause}"):
                write(Path(folder, name))


def test_a_late_price_in_a_book_shows_in_the_reports_data_row(run, later_prices):
    bars = nextbar.read(later_prices).filter(pl.col("time") <= later_prices.index[782])
    late = bars.filter((pl.col("asset") == "AAA") | (pl.col("time") < pl.col("time").max()))
    held = nextbar.run(late, run.params, positions={"AAA": 1e6, "BBB": -4e5})
    assert held.books.findings["asset", "kind"].rows() == [("BBB", "late price")]
    assert "CHECK 1 finding bears on today's forecasts.\n      BBB" in repr(held)


def test_a_stale_price_in_a_book_needs_a_look(later_prices):
    later_prices.xs("AAA", axis=1, level="Ticker").to_csv(files.RAW / "AAA.csv")
    assert "add its newer prices" in predict("--strict", status=3)


def test_it_works_while_the_forecaster_is_made_again():
    predict("--output", "whole.csv")
    for damage in (lambda folder: (folder / "garch/model.json").unlink(), shutil.rmtree):
        damage(files.FORECASTER)
        assert "the last whole one" in predict("--output", "now.csv")
        assert Path("now.csv").read_text() == Path("whole.csv").read_text()


def test_it_works_in_a_released_workspace():
    for folder, source in ((files.FORECASTER, "five_bars/forecaster"), (files.RAW, "raw")):
        shutil.rmtree(folder)
        shutil.copytree(RELEASED / source, folder)
    shutil.copy(RELEASED / "five_bars/params.yaml", "params.yaml")
    files.POSITIONS_FILE.write_text("asset,value\nA,1000\n")
    output = predict("--record", "--output", "today.csv")
    assert "5 bars ahead" in output and "Books in USD" in output
    now = pl.read_csv("today.csv")
    then = pl.read_csv(RELEASED / "five_bars/forecasts.csv").filter(model="best", split="live")
    then = then.unique("asset", keep="last", maintain_order=True)
    assert ((now["q0.01"] - then["q0.01"]).abs() < 0.01 * (then["q0.995"] - then["q0.005"])).all()
    assert "from bar" in predict(files.RAW / "equity/A.csv")  # with the workspace's context series


def test_a_position_that_is_not_yet_counted_needs_a_look(run, prices):
    files.POSITIONS_FILE.write_text("asset,value,date\nAAA,10,\nAAA,1000000,2040-01-20\n")
    assert "not yet counted" in predict("--strict", status=3)
    today = nextbar.outlook(run.forecaster, prices, positions=files.POSITIONS_FILE)
    with pytest.warns(UserWarning, match="not yet counted"):
        assert today.books.today["net"].to_list() == [10, 10]


def test_positions_saved_again_in_another_format_are_not_passed_over():
    Path("data/positions.xlsx").write_bytes(b"newer")
    with pytest.raises(NextbarError, match="either may be out of date"):
        predict()
