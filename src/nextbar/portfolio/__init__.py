"""The risk of books of positions, in money, from each asset's own forecast."""
