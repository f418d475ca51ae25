"""Put into words what cleaning made of one asset's bars."""

import json
from collections.abc import Iterator
from datetime import datetime

import numpy as np
import polars as pl

from nextbar.data.adjust import Rulings, locate
from nextbar.data.calendar import Ints
from nextbar.data.evidence import (
    COLUMNS,
    RATIO_TOLERANCE,
    SPLIT_RATIOS,
    SUSPECT,
    Flags,
    Judgement,
    Verdict,
)
from nextbar.data.findings import Finding
from nextbar.data.review import Review

MOTIONLESS_BARS = 500
_SMALLEST_SPLIT = 0.2  # As a log ratio.
_FAR = 14  # Usual moves from a close to its open, high or low.
_FEW = 10

Note = tuple[datetime | None, str, str, str]


def account(seen: Review, cleaned: pl.DataFrame, rulings: Rulings, whole: bool) -> list[Finding]:
    """The asset's findings. Unless these are its `whole` history, older settings are not judged."""
    asset = cleaned["asset"][0]
    notes = (
        *_moves(seen, asset),
        *_settings(seen, rulings, whole),
        *_standstills(cleaned),
        *_routine(seen, cleaned),
    )
    return [Finding(asset, *note) for note in notes]


def _moment(time: int) -> datetime:
    moment: datetime = np.datetime64(int(time), "us").item()
    return moment


def _written(moment: datetime) -> str:
    return str(moment).removesuffix(" 00:00:00")


def _is_split(judged: Judgement) -> Flags:
    """Which adjustments are too large to be counted with the dividends."""
    return np.abs(np.log(judged.factor)) > np.minimum(_SMALLEST_SPLIT, SUSPECT * judged.usual)


def _moves(seen: Review, asset: str) -> Iterator[Note]:
    """A row for each bar that was doubted, found false or split."""
    judged, bars = seen.judged, seen.evidence
    split = _is_split(judged)
    for t in np.flatnonzero((judged.verdict != Verdict.SOUND) | split | (bars.ruling > 0)):
        moment, verdict, factor = _moment(seen.time[t]), judged.verdict[t], judged.factor[t]
        before, close = judged.before[t], bars.close[t]
        move = f"The close went from {before:.6g} to {close:.6g}"
        size = f"{move}, {judged.size[t]:.0f} times the usual move"

        def line(answer: str, moment: datetime = moment) -> str:
            entry = (
                f'{{{json.dumps(asset, ensure_ascii=False)}: {{"{_written(moment)}": {answer}}}}}'
            )
            return f"put under clean: in params.yaml `splits: {entry}`"

        if_real = f"If the move was real, {line('1')}."
        if bars.ruling[t] == 0:
            yield (
                moment,
                "ruling",
                f"The close of {close:.6g} is left out: clean.splits says so.",
                "",
            )
        elif verdict == Verdict.FALSE:
            ends = f"outside its own range of {bars.low[t]:.6g} to {bars.high[t]:.6g}"
            yield moment, "false_bar", f"{move}, far {ends}. The bar is left out.", if_real
        elif judged.retracted[t]:
            action = f"{move}, and the next bar undid it. From then on the bar is left out."
            yield moment, "retracted", action, if_real
        elif verdict in (Verdict.DOUBTFUL, Verdict.BORNE_OUT):
            doubt = verdict == Verdict.DOUBTFUL
            reason = ", and the file cannot settle why" if doubt else ", on heavy volume"
            remedy = f"If the move was real, {line('1')}. In place of the 1, write "
            if before > 0 and close > 0:
                ratio = _likely_ratio(before / (bars.open[t] if bars.open[t] > 0 else close))
                remedy += f"the ratio{ratio} if it was a split or a change of unit, or "
            remedy += "false if the bar is false."
            action = f"{size}{reason}. It is kept as a real move."
            yield moment, "doubt" if doubt else "large_move", action, remedy
        elif verdict == Verdict.INFERRED:
            action = f"{move} with no sign of news: taken for a split or change of unit"
            yield moment, "inferred_split", f"{action} of ratio {factor:.4g}.", if_real
        elif bars.ruling[t] == 1:
            yield moment, "ruling", f"{move}: a real move, as clean.splits says.", ""
        elif bars.ruling[t] > 0 and judged.size[t] > SUSPECT:
            action = f"{move}. With the ratio {factor:.4g} of clean.splits, that is still"
            remedy = "Check the entry's date and ratio: 4 is a 4-for-1, and 0.1 a 1-for-10."
            action += f" {judged.size[t]:.0f} times the usual move."
            yield moment, "unmatched_setting", action, remedy
        else:
            source = "clean.splits" if bars.ruling[t] > 0 else f"the {COLUMNS[judged.source[t]]}"
            yield moment, "split", f"{move}: adjusted by {factor:.4g}, from {source}.", ""


def _likely_ratio(gap: float) -> str:
    """A hint for the user, where the overnight gap looks like a split."""
    ratios = np.concatenate([[1.5], SPLIT_RATIOS, [1 / 1.5], 1 / SPLIT_RATIOS])
    misses = np.abs(np.log(gap / ratios))
    likely = ratios[misses.argmin()] if misses.min() < RATIO_TOLERANCE else gap
    return f" (about {likely:.4g})" if abs(np.log(gap)) > RATIO_TOLERANCE else ""


def _settings(seen: Review, rulings: Rulings, whole: bool) -> Iterator[Note]:
    """The entries of `clean.splits` that name no bar."""
    for moment, answer in rulings.items():
        row, named = locate(moment, seen.time)
        entry = f"clean.splits has an entry for {_written(moment)}"
        if row == len(seen.time):
            yield moment, "pending_setting", f"{entry}, which waits for its bar.", ""
        elif not named and (row > 0 or whole):
            nearest = _written(_moment(seen.time[row]))
            effect = "is applied to" if row > 0 and answer not in (0, 1) else "does nothing to"
            action = f"{entry}, which has no bar. It {effect} the next bar, of {nearest}."
            yield moment, "unmatched_setting", action, "Correct the entry's date, or remove it."


def _standstills(cleaned: pl.DataFrame) -> Iterator[Note]:
    """Long gaps, and a price that is not moving now."""
    time, close = cleaned["time"], cleaned["close"].to_numpy()
    for row in cleaned["gap"].cast(bool).arg_true():
        action = (
            f"{cleaned['gap'][row]} bars are missing before this one. The move across them, from "
            f"{close[row - 1]:.6g} to {close[row]:.6g}, is left out of returns and volatility."
        )
        yield time[row], "long_gap", action, "Add the missing bars, if the market was open."
    last_move = int(np.flatnonzero(np.diff(close, prepend=np.nan) != 0)[-1])
    still = len(close) - 1 - last_move
    action = f"The close has stayed at {close[-1]:.6g} since this bar ({still:,} more)"
    remedy = "Check that the file is still updated, and that the asset still trades."
    if still >= MOTIONLESS_BARS:
        yield time[last_move], "motionless", f"{action}, so it has no current forecast.", remedy
    elif cleaned["halted"][-1]:
        yield time[last_move], "stale", f"{action}: a halt, a peg or a stale feed.", remedy


def _routine(seen: Review, cleaned: pl.DataFrame) -> Iterator[Note]:
    """What may happen hundreds of times: one row a kind."""
    judged, time = seen.judged, seen.time
    grid = cleaned["time"].to_physical().to_numpy()
    dividends = (judged.source >= 0) & ~_is_split(judged) & seen.sound
    idle = seen.halted | (seen.no_trade & seen.sound & (judged.size == 0))
    interpolated = np.setdiff1d(grid[cleaned["filled"].to_numpy()], time[~seen.sound])
    differences = grid[cleaned["unit"].is_not_null().to_numpy()]
    clipped = grid[cleaned["outlier"].to_numpy()]
    for kind, times, action in (
        ("closed_days", seen.closed, "A closed day that repeats the close is dropped"),
        ("no_price", seen.priceless, "A row whose close is blank, or 0 for no trade, is not used"),
        ("halt", time[idle], "A close repeated without trading is left out of the volatility"),
        ("filled", interpolated, "A missing bar is interpolated, and is no origin or target"),
        ("dividends", time[dividends], "The return is adjusted for a dividend or the like"),
        ("repaired", time[seen.repaired & ~seen.false_range], "The range or volume is mended"),
        ("differences", differences, "After a price of 0 or less, returns are price differences"),
        ("clipped", clipped, "An outlying return is clipped in the models' inputs alone"),
    ):
        yield from _summary(kind, times, action)
    # These are faults of the file, so each has its date unless the whole file has them.
    wide = (judged.stray > _FAR * judged.usual[:, None]).any(axis=1) & seen.sound
    faults = [
        ("false_range", time[seen.false_range], "A wild open, high or low is left out"),
        ("wide_range", time[wide & ~seen.false_range], "A far open, high or low is kept"),
    ]
    for column, name in enumerate(COLUMNS):
        action = f"The {name} claims an adjustment that the prices do not show, and is ignored"
        faults.append(("ignored_adjustment", time[(judged.ignored == column) & seen.sound], action))
    for kind, times, action in faults:
        for part in times[:, None] if len(times) <= _FEW else [times]:
            yield from _summary(kind, part, action)


def _summary(kind: str, times: Ints, action: str) -> Iterator[Note]:
    if len(times):
        more = f": {len(times):,} bars, the last on {_written(_moment(times[-1]))}"
        yield _moment(times[0]), kind, f"{action}{more * (len(times) > 1)}.", ""
