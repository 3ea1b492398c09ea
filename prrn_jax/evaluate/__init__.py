"""Scoring methods on benchmarks, and the tables and report of the scores."""
