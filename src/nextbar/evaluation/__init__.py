"""Scores, tests, risk, regimes, the backtest, the audit and explanations."""
