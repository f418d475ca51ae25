"""What every model shares: its data, its forecast and its saved form."""
