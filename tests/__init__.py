"""A regular package, so that the `tests` that smote-variants installs cannot shadow it."""
