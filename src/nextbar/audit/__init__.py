"""The search for look-ahead that every run makes in itself."""
