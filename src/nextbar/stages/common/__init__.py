"""What every stage script shares: its runner, its settings and its paths."""
