"""One book's figures at each origin. The backtest and the live forecast are both this walk."""

from dataclasses import dataclass
from datetime import timedelta

import numpy as np
import polars as pl

from nextbar.core.errors import NextbarError
from nextbar.data.calendar import DAY, Ints, weekday
from nextbar.data.findings import Finding
from nextbar.data.returns import Floats
from nextbar.portfolio import rivals
from nextbar.portfolio.dependence import FEWEST_ROWS, WINDOW, Joint, completed, join
from nextbar.portfolio.figures import FIGURES, TIME, instant, losses, written
from nextbar.portfolio.holdings import Book
from nextbar.portfolio.market import (
    NEVER,
    Horizon,
    Outcomes,
    Series,
    align,
    microseconds,
    outcomes,
    overlap_of_sums,
    ticks,
)
from nextbar.portfolio.settings import PortfolioSettings

MODELS = ("best", "garch")
_SHORT_HISTORY = 250


@dataclass(frozen=True)
class _Past:
    """The rows that were known at an origin, for the legs then held."""

    scores: Floats
    sums: Floats
    profits: Floats
    one_bar_profits: Floats
    bars: float


class Walk:
    """One book at one horizon, given each model's `rows` of the forecast table, `best` first.

    `origins` are the times at which every leg held has a fresh forecast, and the newest time
    whatever the age of its prices.
    """

    def __init__(
        self,
        book: Book,
        series: dict[str, Series],
        rows: dict[str, pl.DataFrame],
        horizon: Horizon,
        settings: PortfolioSettings,
    ) -> None:
        self.book, self.series, self.horizon = book, series, horizon
        self.stale_after = limit = microseconds(settings.stale_after)
        own = [series[leg.asset] for leg in book.legs]
        times = np.unique(ticks(rows["best"]["time"]))
        clock = np.unique(np.concatenate([bars.time for bars in own]))
        self.cut_short = len(times) > settings.max_origins
        self.times = times = times[-settings.max_origins :]
        # Four times the window leaves it full for the legs that trade least often.
        first = np.searchsorted(clock, times[0]) - 4 * WINDOW
        self.clock = clock = clock[max(first, 0) :]
        self.trades = np.column_stack([bars.time[bars.at(clock)] == clock for bars in own])
        self.next_bar = outcomes(series, book.legs, clock, 1, limit)
        one_bar = str(horizon) == "1"
        self.ahead = (
            self.next_bar if one_bar else outcomes(series, book.legs, clock, horizon, limit)
        )
        self._held: tuple[bytes, list[tuple[Ints, Ints]]] = (b"", [])

        self.forecasts = {model: align(table, book.legs, times) for model, table in rows.items()}
        self.best = best = self.forecasts["best"]
        self.values = book.values(series, times, best.close)
        self.exposures = book.exposures(self.values)
        self.held = held = book.exposures(np.abs(self.values)) != 0
        newest = np.column_stack([bars.time[bars.at(times)] for bars in own])
        stale = np.column_stack([bars.stale(times, limit) for bars in own])
        self.stale = held & (stale | (best.time != newest))
        self.moved = (held & (best.time == times[:, None])).any(axis=1)
        usable = self.moved & ~self.stale.any(axis=1)
        self.open = bool(held[-1].any())
        self.now = int(np.flatnonzero(self.moved)[-1]) if self.open and self.moved.any() else -1
        if self.open:
            self._check_today()
            usable[self.now] = True
        self.origins = np.flatnonzero(usable)

    def keep_newest(self, count: int) -> None:
        """Leave out the origins before the last `count` times at which the book's prices moved."""
        self.origins = np.intersect1d(self.origins, np.flatnonzero(self.moved)[-count:])

    def _check_today(self) -> None:
        steps = {}
        for k in np.flatnonzero(self.held[self.now]):
            asset = self.book.legs[k].asset
            steps[self.series[asset].step[-1] / DAY] = asset
            for model, forecasts in self.forecasts.items():
                if forecasts.time[self.now, k] == -NEVER or not forecasts.close[self.now, k]:
                    raise NextbarError(
                        f"{self.book.name} holds {asset}, of which {model} has no forecast from a "
                        "price other than zero. Add its newer prices, or remove the position."
                    )
        if max(steps) > 4 * min(steps):
            raise NextbarError(
                f"{self.book.name} holds {steps[min(steps)]}, with bars of {min(steps) * 24:.3g} "
                f"hours, and {steps[max(steps)]}, with bars of {max(steps) * 24:.3g}: their "
                "returns cannot be added. Give both at one bar length, or put them in two books."
            )

    def _known(self, held: Ints) -> list[tuple[Ints, Ints]]:
        """The rows on which these legs traded, and when each row's outcome was known."""
        if self._held[0] != held.tobytes():
            rows = np.flatnonzero(self.trades[:, held].any(axis=1))
            sides = (self.next_bar, self.ahead)
            known = [(rows, side.known_at[np.ix_(rows, held)].max(axis=1)) for side in sides]
            self._held = held.tobytes(), known
        return self._held[1]

    def _past(self, origin: int, held: Ints, exposure: Floats) -> _Past:
        def read(side: Outcomes, rows: Ints, known_at: Ints) -> tuple[Floats, Floats, Ints]:
            rows = rows[known_at <= self.times[origin]][-WINDOW:]
            scores = completed(_block(side.scores, rows, held), size)
            returns = completed(_block(side.returns, rows[-rivals.DAYS :], held), exposure)
            return scores, returns @ exposure, rows

        size = exposure * self.best.deviation[origin, held]
        first, whole = self._known(held)
        scores, profits, rows = read(self.next_bar, *first)
        if self.ahead is self.next_bar:
            return _Past(scores, scores, profits, profits, 1.0)
        sums, longer, rows = read(self.ahead, *whole)
        counts = _block(self.ahead.bars, rows[-FEWEST_ROWS:], held)
        return _Past(scores, sums, longer, profits, counts.sum() / max((counts > 0).sum(), 1))

    def _join(self, model: str, origin: int, held: Ints, exposure: Floats, past: _Past) -> Joint:
        legs = self.forecasts[model].marginals(origin, held, exposure)
        return join(legs, past.scores, past.sums, overlap_of_sums(max(past.bars, 1)))

    def table(self) -> pl.DataFrame:
        """Each model's row at each origin, as profit in money."""
        origins, best = self.origins, self.best
        models = (*self.forecasts, *rivals.RIVALS)
        figures = np.empty((len(models), len(origins), len(FIGURES)))
        for row, origin in enumerate(origins.tolist()):
            held = np.flatnonzero(self.held[origin])
            exposure = self.exposures[origin, held]
            past = self._past(origin, held, exposure)
            figures[:, row] = [
                *(self._join(m, origin, held, exposure, past).figures for m in self.forecasts),
                rivals.historical(past.profits),
                rivals.riskmetrics(past.one_bar_profits, past.bars),
            ]
        holds = self.held[origins]
        live = (best.live[origins] & holds).any(axis=1)
        actual = self.book.profits(self.values[origins], best.actual[origins]).sum(axis=1)
        target = np.where(holds, best.target_time[origins], -NEVER).max(axis=1)
        shared = pl.DataFrame(
            [
                pl.Series("time", self.times[origins]).cast(TIME),
                pl.Series("target_time", target).replace(-NEVER, None).cast(TIME),
                pl.Series("split", np.where(live, "live", "test"), dtype=pl.String),
                pl.Series("actual", actual, nan_to_null=True),
            ]
        )
        return pl.concat(
            shared.with_columns(pl.lit(model).alias("model")).hstack(
                [
                    pl.Series(name, x, nan_to_null=True)
                    for name, x in zip(FIGURES, own.T, strict=True)
                ]
            )
            for model, own in zip(models, figures, strict=True)
        )

    def positions(self) -> pl.DataFrame:
        """Each position's value, stand-alone risk and contribution to `best`'s, today."""
        now, best, book = self.now, self.best, self.book
        held = np.flatnonzero(self.held[now])
        exposure = self.exposures[now, held]
        joint = self._join("best", now, held, exposure, self._past(now, held, exposure))
        # What one unit of money in each leg adds to each figure.
        marginal = np.zeros((len(book.legs), len(FIGURES)))
        per_unit = np.divide(joint.share, exposure, out=np.zeros(len(held)), where=exposure != 0)
        beyond = joint.figures - exposure @ best.mean[now, held]
        marginal[held] = best.mean[now, held, None] + np.outer(per_unit, beyond)

        rows = []
        for position, places, value in zip(
            book.positions, book.places, self.values[now], strict=True
        ):
            if not value:
                continue
            own, counts = np.unique(places, return_counts=True)
            alone = self._join(
                "best", now, own, value * counts, self._past(now, own, value * counts)
            )
            part = losses(value * marginal[places].sum(axis=0))
            rows.append(
                {"asset": position.asset, "currency": position.currency}
                | {"price": best.close[now, places[0]]}
                | {"price_time": instant(best.time[now, places[0]]), "value": value}
                | {f"alone_{name}": float(x) for name, x in losses(alone.figures).items()}
                | {f"contribution_{name}": float(x) for name, x in part.items()}
            )
        return pl.DataFrame(rows)

    def findings(self, latest: int, backtest: bool) -> list[Finding]:
        """About today's prices, where `latest` is that of the newest price of any asset, held or
        not. With `backtest`, also about the origins that were left out."""
        name, found = self.book.name, []
        if not self.open:
            action = f"{name} holds nothing on {written(instant(self.times[-1]))}"
            found.append(Finding(None, None, "empty book", action, "check its dates and amounts"))
        if backtest and self.cut_short:
            action = f"{name}: the backtest has only the newest {len(self.times)} origins"
            found.append(Finding(None, None, "backtest", action, "raise portfolio.max_origins"))
        left_out = self.stale & self.moved[:, None]
        left_out[self.origins] = False
        for k, leg in enumerate(self.book.legs):
            # One origin is lost at the start wherever two markets' first test bars differ.
            if backtest and (count := left_out[:, k].sum()) and left_out[2:, k].any():
                first = instant(self.times[left_out[:, k]][0])
                action = f"{name}: {count} origins are left out, as it had no fresh forecast"
                found.append(Finding(leg.asset, first, "backtest", action))
            if self.open and self.held[self.now, k]:
                found += self._leg_findings(k, latest)
        return found + self._calendar_findings()

    def _calendar_findings(self) -> list[Finding]:
        assets = [self.book.legs[k].asset for k in np.flatnonzero(self.held[self.now])]
        always = [x for x in assets if (weekday(self.series[x].time[-_SHORT_HISTORY:]) > 4).any()]
        if len(always) == len(assets) or not str(self.horizon).isdigit():
            return []
        action = f"{self.book.name}: it trades at weekends, so its bars span less time than others'"
        remedy = "for one span, make target.horizon a duration such as 14d"
        return [Finding(asset, None, "calendar", action, remedy) for asset in always]

    def _leg_findings(self, k: int, latest: int) -> list[Finding]:
        asset, name, found = self.book.legs[k].asset, self.book.name, []
        own, now = self.series[asset], instant(self.times[self.now])
        priced = instant(self.best.time[self.now, k])
        action = f"{name} has its price and forecast of {written(priced)}, and other prices reach "
        action += written(instant(latest))
        if self.stale[self.now, k] or own.stale(np.array(latest), self.stale_after):
            remedy = "add its newer prices, or remove the position"
            found.append(Finding(asset, priced, "stale price", action, remedy))
        elif np.busday_count(priced.date() + timedelta(1), now.date() + timedelta(1)):
            remedy = "unless its market was closed, add its newer prices"
            found.append(Finding(asset, priced, "late price", action, remedy))
        if own.doubtful[-1]:
            action = f"{name} is valued at its newest price, which is doubtful"
            found.append(Finding(asset, priced, "doubtful price", action, "check that price"))
        if len(own.time) < _SHORT_HISTORY:
            action = f"{name}: how it moves with the rest is learnt from {len(own.time)} bars"
            found.append(Finding(asset, None, "short history", action))
        return found


def _block(matrix: Floats, rows: Ints, columns: Ints) -> Floats:
    unbroken = len(rows) and rows[-1] - rows[0] == len(rows) - 1
    block = matrix[rows[0] : rows[-1] + 1] if unbroken else matrix[rows]
    return block if len(columns) == matrix.shape[1] else block[:, columns]
