"""Files, named data sets, splits, lexicons and downloads."""
