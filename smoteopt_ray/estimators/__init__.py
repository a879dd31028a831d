"""The Python interface: scikit-learn estimators, samplers, `optimize` and `load`."""
