"""`nextbar predict`: `nextbar.outlook` on a workspace's files."""
