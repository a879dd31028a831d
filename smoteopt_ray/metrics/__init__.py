"""Metrics: the registry, their values on predictions, and bootstrap intervals."""
