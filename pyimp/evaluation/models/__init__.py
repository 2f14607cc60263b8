"""Calling and seeing into fitted models: a file for each library, and the fast evaluators."""
