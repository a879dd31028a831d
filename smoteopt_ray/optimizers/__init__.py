"""Optimizers. They access no data and perform no I/O."""
