"""Market forecasts, risk figures and a report, free of look-ahead."""
