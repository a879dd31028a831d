"""Samplers, one per file, and the nearest-neighbor search that they share."""
