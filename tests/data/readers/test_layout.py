import pytest

from nextbar.core.errors import NextbarError

OHLCV = ["open", "high", "low", "close", "volume"]
BARS = [(10.5, 12, 10, 11.5, 100), (11.5, 13, 11, 12.5, 200)]
ROWS = "2024-01-02,10.5,12,10,11.5,100\n2024-01-03,11.5,13,11,12.5,200\n"
HEADER = "Date,Open,High,Low,Close,Volume\n"


@pytest.mark.parametrize(
    "text",
    [
        ROWS,
        "Acme prices\n\n" + ROWS,
        " DATE , open ,HIGH,Low, Close/Last ,Vol.\n" + ROWS,
        "Datum,Eröffnung,Hoch,Tief,Schlusskurs,Stück\n" + ROWS,
        "日期,开盘价(元),最高价,最低价,收盘价,成交量\n" + ROWS,
        "date,1. open,2. high,3. low,4. close,5. volume\n" + ROWS,
        '"","A.Open","A.High","A.Low","A.Close","A.Volume"\n' + ROWS,
        'Date,"Open\nPrice",High,Low,"Close\nPrice",Volume\n' + ROWS,
        "Exported,2024-02-01,7\nSymbol,Last,Open,High,Low,Volume\nA,1,2,3,4,5\n" + HEADER + ROWS,
        HEADER + "日期,开盘,最高,最低,收盘,成交量\n,USD,USD,USD,USD,shares\n" + ROWS,
        HEADER + ROWS.replace("\n", "\n\n,,,,,\n") + "Total,,,,,300\nSource: Acme, 2024\n",
        HEADER + ROWS.replace("100\n", "100\n" + HEADER),
        HEADER + ROWS.replace("\n", ",\n"),
        HEADER + ROWS + '"","Highest:13","Lowest:10","Change %:9"\n',
        HEADER + ROWS.replace("2024-01-02,10.5", ' "2024-01-02", "10.5"'),
        HEADER.removeprefix("Date,") + ROWS,
        "PERMNO,date,OPENPRC,ASKHI,BIDLO,PRC,VOL\n" + ROWS.replace("2024", "10001,2024"),
        "," + HEADER + ROWS.replace("2024", "7,2024"),
        (HEADER + ROWS).replace(",", "   "),
        (HEADER + ROWS).replace(",", "|"),
        "Time,Open,High,Low,Close,TickVol,Vol\n" + ROWS.replace("\n", ",0\n"),
        "Time,Open,High,Low,Close,Volume BTC,Volume USDT\n" + ROWS.replace("\n", ",9\n"),
        HEADER.replace("\n", ",Note\n") + ROWS.replace("\n", ',"two\nlines"\n'),
    ],
)
def test_layouts(read, text):
    assert read(text).select(OHLCV).rows() == BARS


@pytest.mark.parametrize(
    "header",
    [
        "Price,Close,Close,Open,Open\nTicker,A,7203,A,7203\nDate,,,,\n",
        "Price,Close,,Open,\nTicker,A,7203,A,7203\nDate,,,,\n",
        ",Close,Close,Open,Open\n,A,7203,A,7203\nDate,,,,\n",
        "Date,A.Close,7203.Close,A.Open,7203.Open\n",
        "Date,Close_A,Close_7203,Open_A,Open_7203\n",
        "Ticker,A,7203,A,7203\nPrice,Close,Close,Open,Open\nDate,,,,\n",
    ],
)
def test_tickers_side_by_side(read, header):
    bars = read(header + "2024-01-05,1,2,3,4\n2024-01-06,5,,7,\n2024-01-08,1,6,3,8\n")
    assert bars.select("asset", "close", "open").rows() == [
        ("7203", 2, 4),
        ("7203", 6, 8),
        ("A", 1, 3),
        ("A", 5, 7),
        ("A", 1, 3),
    ]


def test_an_unknown_close_is_mapped_and_other_columns_carried(read, load):
    text = "when,HUFL,OT\n2024-01-02,1.5,30.5\n"
    assumed = load({"x.csv": text}).findings
    assert assumed.select("asset", "kind").rows() == [("x", "assumed_layout")]
    assert assumed["remedy"][0].endswith("ingest.columns: {OT: close}")
    assert load({"x.csv": text}, columns={"OT": "close"}).findings.is_empty()
    bars = read(text, columns={"ot": "close"}, inputs=["HUFL"])
    assert bars.select("close", "input_HUFL").rows() == [(30.5, 1.5)]
    wide = read(text, columns={"OT": "close", "HUFL": "close"})
    assert wide.select("asset", "close").rows() == [("HUFL", 1.5), ("OT", 30.5)]


def test_a_column_for_each_asset_even_if_tickers_look_like_names(read):
    text = "Date,AAPL,C,LOW,NEW\n2024-01-02,1,2,3,\n2024-01-03,1,,,4\n"
    rows = read(text).select("asset", "close").rows()
    assert read(text, columns={"*": "close"}).equals(read(text))
    assert rows == [("AAPL", 1), ("AAPL", 1), ("C", 2), ("LOW", 3), ("NEW", 4)]
    assert read("t,o,h,l,c,v\n" + ROWS, columns={"*": "close"}).select(OHLCV).rows() == BARS


@pytest.mark.parametrize(
    ("header", "end"),
    [
        ("observation_date,DGS2,DGS5,DGS10", ""),
        (",DGS2,DGS5,DGS10", ""),
        ("Date,1 Mo,2 Mo,3 Mo", ""),
        ("Date,USD,JPY,GBP,", ","),
        ("Date,7203,6758,9984", ""),
        ("Date,TIC,OPEN,T", ""),
        ("Dates,AAPL US Equity,Gold,^GSPC,Note", ",late"),
    ],
)
def test_tables_of_tickers_rates_and_yields(read, header, end):
    names = header.split(",")[1:4]
    close = "DGS" in header or "Mo" in header
    values = [(4.1, 4.2, 4.3), (4.2, 4.3, 4.4)] if close else [(1.5, 150.5, 20), (1.6, 151.5, 21)]
    rows = [f"2024-01-0{day + 2},{a},{b},{c}{end}" for day, (a, b, c) in enumerate(values)]
    bars = read("\n".join([header, *rows, ""]))
    assert dict(bars.select("asset", "close").rows()) == dict(zip(names, values[1], strict=True))


def test_nav_is_a_funds_close_and_among_many_tickers_a_ticker(read):
    assert read("Date,NAV,AUM,Fee\n2024-01-02,1,2,3\n")["close"].to_list() == [1]
    text = (
        "Date,NAV," + ",".join(f"X{letter}" for letter in "ABCDEFGHIJ") + "\n2024-01-02" + ",1" * 11
    )
    assert read(text).height == 11


@pytest.mark.parametrize("header", ["observation_date,DCOILWTICO\n", "Date,Adj Close\n", ""])
def test_a_lone_number_column_is_the_close(read, header):
    assert read(header + "2024-01-02,70.5\n2024-01-03,71\n")["close"].to_list() == [70.5, 71]


def test_unnamed_columns_after_the_close_are_told_by_their_behaviour(read):
    rows = [f"2024-01-0{d},{d},{d + 2},{d},{d + 1},{(d + 1) / 2},{d**3}\n" for d in range(1, 6)]
    assert read("".join(rows)).select("adj_close", "volume").row(1) == (1.5, 8)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("Date,Volume\n2024-01-02,5\n", "no column is known to be the close"),
        ("Date,Return\n2024-01-02,0.5\n", "looks like returns"),
        ("Päivä,Avaus,Ylin,Alin,Päätös,Vaihto\n" + ROWS, "no column is known to be the close"),
        ("Date,Bid,Ask\n2024-01-02,1,2\n", "no column is known to be the close"),
        ("Date,Symbol,X,Y\n2024-01-02,A,1,2\n", "no column is known to be the close"),
        ("Volume,Close\n1704153600,5\n", "no column holds dates"),
        ("Date,Close,Close\n2024-01-02,1,2\n", "could both be the close"),
        ("2024-01-02,1,2\n2024-01-03,1,2\n", "no header"),
        ("2024-01-02,10,11,12,9\n2024-01-03,11,10,12,9\n", "do not behave"),
        ("".join(f"2024-01-{d},{d + 1},99,1,{d}\n" for d in range(10, 25)), "do not behave"),
        (HEADER + ROWS + "Date,Close,High,Low,Open,Volume\n", "row 4: a second header"),
        (HEADER + ROWS + "2024-01-04,1,210.5,12,10,11.5,100\n", "row 4: has 7 cells"),
        (HEADER + ROWS + "2024-01-04,12,10,11.5,100\n" + ROWS, "row 4: has 5 cells"),
        ("Date,Close,\n2024-01-02,5,\n2024-01-03,1,005,\n2024-01-04,5,\n", "row 3: has 4 cells"),
        (HEADER + ROWS + "2024-01-04,11.5,13,11,1", "row 4: .*cut short"),
        (HEADER + ROWS + '2024-01-04,",1,1,1,2\n', "row 4: a quote opens"),
        ("Date,Close\n12/30/49,1\n1/3/50,2\n", "four digits"),
        (HEADER + ROWS + "2024-01-", "row 4: .*cut short"),
        (HEADER + ROWS + '2024-01-04,1,1,1,1,"2', "row 4: .*cut short"),
        (HEADER + ROWS + '2024-01-04,1,1,1,1,"2\n' + ROWS, "row 4: a quote opens"),
        ("Date,Close\n2024-01-02,123.5\n2024-01-03,124.5\n2024-01-04,12", "row 4: .*cut short"),
        ("Symbol,Date,Close\nA,2024-01-02,1\nB,2024-01-02,1\n,2024-01-03,1\n", "row 4: .*symbol"),
    ],
)
def test_what_could_be_misread_is_refused(read, text, words):
    with pytest.raises(NextbarError, match=words):
        read(text)
