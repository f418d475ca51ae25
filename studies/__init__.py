"""Long experiments, run through the library. docs/replication.md has their results."""
