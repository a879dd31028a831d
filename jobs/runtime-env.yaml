# For nodes that have only Ray, on Python 3.14. Submit from the repository's root, which is
# uploaded; each node then installs it, with its dependencies, once.
working_dir: .
excludes: [.env*, /tests, /docs, /docker, /cluster, /jobs/benchmarks]
pip:
  - ${RAY_RUNTIME_ENV_CREATE_WORKING_DIR}
