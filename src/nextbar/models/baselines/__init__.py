"""Models to compare against, which join a run by their name."""
