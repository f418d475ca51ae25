"""Scores, tests, risk, the backtest and explanations."""
