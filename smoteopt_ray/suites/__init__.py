"""Data set x method x fold x seed, with baselines and statistics."""
