"""The table of column names, and what each name means."""

import functools
import re
import unicodedata
from collections.abc import Callable

# What a column of some name can be, each with its rank: the lowest wins.
Meaning = Callable[[str], dict[str, int]]

# Within a role, the earlier name wins when a file has two: Close before Last, Stuecke (shares)
# before Volumen, which then falls to `amount`. Case, accents and punctuation do not count.
_NAMES = {
    "time": """datetime date trade_date trading_date time timestamp open_time date_time_utc
        time_utc date_utc gmt_time local_time utc_time trade_time time_str snapped_at time_open
        start_time observation_date price_date exchange_date as_of_date dt ds dates day unix
        unix_timestamp epoch ts t dtyyyymmdd datum data fecha tarih tanggal ngay zeit uhrzeit heure
        hora ora czas hour 日期 交易日期 日期时间 时间 交易时间 時間 年月日 日付 日時 時刻 날짜 일자
        дата время close_time""",
    # Beside a date, these may hold a time of day as bare digits: 930 or 093000.
    "clock": "time zeit uhrzeit heure hora ora czas hour 时间 時間 時刻 время",
    "symbol": """symbol ticker ts_code tic stock_code sec_code code asset instrument pair stock
        security simbolo symbole codigo 股票代码 证券代码 代码 代碼 銘柄コード 종목코드 тикер isin
        permno name""",
    "open": """open open_price opening opening_price price_open px_open first o erster eroffnung
        eroeffnung eroffnungskurs ouverture ouv abertura apertura openingskoers otwarcie acilis
        pembukaan 开盘 开盘价 今开 開盤 開盤價 始値 시가 откр открытие openprc prcod""",
    "high": """high high_price highest price_high px_high day_high max maximum h hoch hochst
        hoechst tageshoch hochstkurs haut plus_haut maximo maxima massimo hoog najwyzszy yuksek
        tertinggi 最高 最高价 最高價 高値 고가 макс максимум askhi prchd""",
    "low": """low low_price lowest price_low px_low day_low min minimum l tief tiefst tagestief
        tiefstkurs bas plus_bas minimo minima laag najnizszy dusuk terendah 最低 最低价 最低價
        安値 저가 мин минимум bidlo prcld""",
    "close": """close close_price closing closing_price price_close close_last px_last schluss
        schlusskurs cloture fermeture fechamento cierre chiusura slot slotkoers zamkniecie kapanis
        收盘 收盘价 收盤 收盤價 終値 종가 закрытие закр settle settlement last last_price ltp
        letzter zuletzt dernier ultimo terakhir simdi c price kurs cours preco precio prezzo цена
        prc prccd nav 单位净值""",
    "adj_close": """adj_close adjusted_close close_adj close_adjusted adjusted adj_close_price
        adjusted_closing_price adj_price adjusted_price 复权收盘价 調整後終値 수정종가""",
    "prev_close": """pre_close prev_close previous_close prior_close prev_close_price vortag
        前收盘 前收盘价 昨收 昨收价 昨收盘""",
    "split_ratio": """stock_splits stock_split split_ratio split_coefficient split_factor splits
        split""",
    "adj_factor": "adj_factor adjustment_factor adjust_factor 复权因子",
    # CRSP's and Compustat's factors, by which the close is divided.
    "adj_divisor": "cfacpr ajexdi",
    "asset_class": "asset_class",
    "volume": """volume vol total_volume real_volume base_volume volume_from shares_traded
        total_traded_quantity tottrdqty no_of_shares shares quantity stuecke stucke stuck volumen
        volumi wolumen hacim v 成交量 成交股数 成交股數 日个股交易股数 出来高 거래량 объем
        cshtrd""",
    "tick_volume": "tickvol tick_volume",
    "amount": """amount quote_volume quote_asset_volume volume_to turnover traded_value tottrdval
        money umsatz volumen 成交额 成交金额 成交額 成交金額 売買代金 거래대금""",
    # Known not to be prices, so that a file's only number column is not taken for its close.
    "ignore": """change chg pct_chg pct_change return returns ret log_return dividend dividends
        capital_gains market_cap open_interest note notes comment comments 涨跌幅 涨跌额""",
}


@functools.lru_cache(maxsize=4096)
def fold(name: str) -> str:
    """A name without case, accents, spaces or punctuation."""
    return "".join(c for c in unicodedata.normalize("NFKD", name.casefold()) if c.isalnum())


def plain_name(cell: str) -> str:
    """An asset's name without its padding, and with accents composed, which macOS does not do."""
    # '600519 and ="600519" are how exports keep a spreadsheet from dropping leading zeros.
    return unicodedata.normalize("NFC", re.sub(r"^'|^=?\"|\"$|\0", "", cell.strip()))


# What vendors put around a name: "4. close", "AAPL.Close", "Close (USD)". A scale in the
# brackets is dropped with them, as values are kept as typed.
_DECORATION = re.compile(r"^\d\w?\.\s+|^[A-Z0-9^=.]+\.(?=[A-Z][a-z])|\s*[(\[（].*[)\]）]$")
DECORATED = 1000


def spellings(names: dict[str, str]) -> Meaning:
    """Look a column's name up among each role's `names`, which are parted by spaces."""
    meanings: dict[str, dict[str, int]] = {}
    for role, text in names.items():
        for rank, name in enumerate(text.split()):
            meanings.setdefault(fold(name), {}).setdefault(role, rank)

    def meaning(name: str) -> dict[str, int]:
        if "%" in name or len(name) > 80:
            return {}
        bare = meanings.get(fold(_DECORATION.sub("", name)), {})
        return meanings.get(fold(name)) or {role: rank + DECORATED for role, rank in bare.items()}

    return meaning


_price_roles = spellings(_NAMES)


@functools.lru_cache(maxsize=4096)
def known_roles(name: str) -> dict[str, int]:
    """The roles that a price file's column of this name can have, each with its rank."""
    return {"ignore": 0} if "%" in name else _price_roles(name)
