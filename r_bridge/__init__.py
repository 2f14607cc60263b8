"""Run the R packages through rpy2 and compare them with pyimp.

Importing this package starts no R and needs none; the first call does.
"""

import lazy_loader

from r_bridge._locate import load_cxx_library

load_cxx_library()

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
