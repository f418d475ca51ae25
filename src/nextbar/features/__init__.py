"""Feature families, one module each, and their selection."""
