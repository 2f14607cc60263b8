"""Matplotlib figures of plain arrays and frames. Import it where it is used: matplotlib loads slowly."""
