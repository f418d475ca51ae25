"""Scores, tests, risk, regimes, the backtest and explanations."""
