"""The only importer of Ray: start or connect, driver actors, tasks."""
