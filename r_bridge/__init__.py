"""Run the R packages through rpy2 and compare them with pyimp."""
