"""Users' options and data, checked once and turned into what the algorithms take."""
