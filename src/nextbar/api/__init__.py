"""`nextbar.run` and `nextbar.score`: the pipeline's steps, in memory."""
