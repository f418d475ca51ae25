"""What every stage shares. An edit here re-runs them all, so keep it thin."""
