"""Growing one tree: the compiled phases, and the loop that runs them."""
