"""Price files as vendors and spreadsheets write them, read into one table of bars."""
