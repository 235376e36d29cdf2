"""The run folder, and its results as tables, figures and a page."""
