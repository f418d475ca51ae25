"""Forecasting models, one module or package each."""
