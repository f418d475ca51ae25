"""The code names of models and inputs, in words."""

import re
from typing import NamedTuple

from nextbar.report.artifacts import Artifacts


class Model(NamedTuple):
    kind: str
    meaning: str


_MODELS = {
    "best": Model("chosen", "The blend that earlier errors favoured. All risk figures are its."),
    "naive": Model("yardstick", "Repeats the last close, with a range from trailing volatility."),
    "garch": Model("yardstick", "GJR-GARCH with Student-t errors: the standard volatility model."),
    "har": Model("yardstick", "A regression of the next move's size on recent ranges."),
    "fate_net": Model("paper", "FATE-Net: an LSTM followed by a Transformer encoder."),
    "fate_net_mopso": Model("paper", "FATE-Net, with settings chosen by a particle swarm (MOPSO)."),
    "msnet": Model("paper", "MSNet: an xLSTM with attention at several scales."),
    "msnet_spgo": Model("paper", "MSNet, with its output layer fine-tuned by the optimiser SPGO."),
    "hyperflow": Model("paper", "AFRN–HyperFlow: an ensemble of networks, weighed at each bar."),
    "hyperflow_tuned": Model("paper", "AFRN–HyperFlow, with members and settings from a search."),
}
_FAMILIES = {
    "base": "Basic inputs",
    "technical": "Technical indicators",
    "welch": "Spectrum (Welch)",
    "ssa": "Singular spectrum",
    "rqa": "Recurrence",
    "mfdfa": "Multifractal",
    "reservoir": "Echo-state reservoir",
    "flow": "Volatility and shape",
    "regime": "Regime",
    "context": "Context series",
    "events": "Known events",
}
# The first pattern that matches gives the words.
_INPUTS = {
    "base_return": "Last return",
    "base_return_size": "Size of the last return",
    "base_log_volatility": "Trailing volatility",
    "base_volatility_trend": "Volatility against its slow mean",
    "base_next_size": "Usual size of the next bar",
    "base_this_size": "Usual size of this bar",
    "base_range": "Last high-low range",
    "base_has_range": "Whether there are highs and lows",
    "base_close_position": "Close's place in its range",
    r"base_input_(.+)_(level|change)": r"Your column \1: \2",
    r"technical_sma_(\d+)": r"Distance from the \1-bar average",
    "technical_rsi": "Relative strength index",
    "technical_macd": "Fast less slow average (MACD)",
    "technical_macd_histogram": "MACD less its signal line",
    "technical_percent_b": "Place in the Bollinger band",
    "technical_adaptive_momentum": "Adaptive momentum",
    r"technical_return_(\d+)": r"Earlier return, lag \1",
    "technical_volume": "Volume against its usual level",
    "technical_volume_trend": "Recent volume against usual",
    r"technical_(\w+day)": r"Whether it is a \1",
    r"technical_clock_(sin|cos)": r"Time of day (\1)",
    "technical_gap_year_ago": "Opening gap a year ago",
    "technical_gap_quarters_ago": "Opening gaps whole quarters ago",
    "technical_volume_year_ago": "Volume a year ago",
    "technical_next_drift": "Usual return at this time",
    r"flow_volatility_(\d+)": r"Size of returns, \1-bar half-life",
    r"flow_range_(\d+)": r"High-low range, \1-bar half-life",
    r"flow_trend_(\d+)": r"Trend, \1-bar half-life",
    "flow_downside_share": "Falls' share of the variance",
    "flow_skewness": "Skew of recent returns",
    "flow_kurtosis": "Fatness of recent tails",
    "flow_log_det": "Oddness of the last two returns",
    "regime_probability": "Chance of turbulence",
    "regime_state": "Whether it is turbulent",
    "regime_change": "Whether the regime just changed",
    r"context_level_(.+)": r"Level of \1",
    r"context_swing_(.+)": r"Recent swing in \1",
    r"context_change_(.+)": r"Last change in \1",
    r"event:lift_(.+)": r"Usual effect of events, horizon \1",
    r"event:due_(.+)": r"Whether an event is due, horizon \1",
    r"event:share_(\d+)": r"Events' share of moves, \1-bar half-life",
    "event:covered": "Whether it has a calendar",
    r"event:(.+)": r"Known events: \1",
}


def model(run: Artifacts, name: str) -> Model:
    if name in ((run.params.get("plugins") or {}).get("models") or ()):
        return Model("plugin", "Your own model, from plugins/.")
    return _MODELS.get(name, Model("baseline", "A common model, for comparison."))


def family(name: str) -> str:
    return _FAMILIES.get(name, name)


def feature(name: str) -> str:
    """A plugin's feature keeps the name that its author gave it."""
    for pattern, words in _INPUTS.items():
        if match := re.fullmatch(pattern, name):
            return match.expand(words)
    prefix, _, rest = name.partition("_")
    if prefix not in _FAMILIES:
        return name
    measure = re.sub(r"^pc(\d+)$", r"component \1", rest).replace("_", " ")
    return f"{_FAMILIES[prefix]}: {measure}"
