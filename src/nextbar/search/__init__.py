"""Optimisers that know nothing of finance."""
