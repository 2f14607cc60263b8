"""Sphinx settings. Build with ``sphinx-build -W docs docs/_build``, which also runs the vignettes."""

project = "pyimp"
author = "The pyimp maintainers"
copyright = "2027, the pyimp maintainers"

extensions = ["myst_nb", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]
exclude_patterns = ["_build", "conf.py", "refresh.py", "vignettes/quickstart.py", "**/__pycache__"]
html_theme = "furo"
html_title = "pyimp"
default_role = "literal"

# scikit-learn's own methods link to pages of its manual.
inherited = ["get_metadata_routing", "set_output", "score", "get_params", "set_params"]
inherited += [f"set_{method}_request" for method in ("fit", "predict", "predict_proba", "score")]
autodoc_default_options = {
    "members": True,
    "member-order": "bysource",
    "exclude-members": ",".join(inherited),
}
autodoc_typehints = "none"
napoleon_use_ivar = True
suppress_warnings = ["ref.python"]  # Attributes such as `classes` occur in several results.

myst_enable_extensions = ["dollarmath"]
myst_heading_anchors = 3
nb_custom_formats = {".py": ["jupytext.reads", {"fmt": "py:percent"}]}
nb_execution_mode = "force"
nb_execution_timeout = 300
nb_execution_raise_on_error = True
nb_output_stderr = "remove"
