"""Standard errors and tests: over rows, in time order, by resampling, and over replications."""
