"""The constraint codes, and the updates of a mode that keep to them."""
