"""The certified check: a reference model whose worst case is known."""
