"""One user request: assess, search, fit and save, in a run directory."""
