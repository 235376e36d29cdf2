"""Lightning modules, and the loop that fits them."""
