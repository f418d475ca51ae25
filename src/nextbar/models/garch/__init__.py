"""GJR-GARCH(1, 1) with Student-t errors and a constant mean, for each asset."""
