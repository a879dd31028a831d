"""Stored schemas, their migrations, the model file and the run directory."""
