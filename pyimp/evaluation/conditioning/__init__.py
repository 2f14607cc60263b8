"""Conditional shuffles: each feature, and the response, predicted from the other features."""
