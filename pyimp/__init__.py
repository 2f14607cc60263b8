"""Feature importance for multiway data, stepwise cluster trees and any fitted model."""

import lazy_loader

__version__ = "0.2.0"

# The names are listed in __init__.pyi. Each loads on first use, so that importing pyimp is instant.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
