"""One short script a pipeline stage: read, call the library, write."""
