"""The docs' tables, as Markdown, from the kept results."""
