"""Snapshots of prices from Yahoo, Alpha Vantage and CoinGecko."""
