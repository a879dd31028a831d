"""Files and frames in, typed data sets out; encoding and folds."""
