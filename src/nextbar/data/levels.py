"""The quantile and expected-shortfall columns of the forecast table."""

LEVELS = (0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 0.75, 0.9, 0.95, 0.975, 0.99, 0.995)
TAILS = (0.01, 0.05)
QUANTILE_COLUMNS = tuple(f"q{level}" for level in LEVELS)
SHORTFALL_COLUMNS = tuple(f"es{tail}" for tail in TAILS)
