# Your own machines, over SSH. From the repository's root: ray up cluster/launcher.yaml
# Fill in the addresses and the user. All machines need the same patch release of Python 3.14.
cluster_name: smoteopt
auth_mode: token
provider:
  type: local
  head_ip: HEAD_ADDRESS
  worker_ips: [FIRST_WORKER_ADDRESS, SECOND_WORKER_ADDRESS]
auth:
  ssh_user: USER
min_workers: 2
max_workers: 2

file_mounts:
  ~/smoteopt/source/pyproject.toml: pyproject.toml
  ~/smoteopt/source/README.md: README.md
  ~/smoteopt/source/smoteopt_ray: smoteopt_ray
rsync_exclude: ["**/__pycache__"]

setup_commands:
  - python3.14 -m venv ~/smoteopt/venv
  - ~/smoteopt/venv/bin/pip install ray==2.61.0 ~/smoteopt/source
  - ~/smoteopt/venv/bin/python -m smoteopt_ray.distributed.warm
  # The launcher calls `ray` in a login shell.
  - grep -q smoteopt/venv ~/.bashrc || echo 'export PATH=~/smoteopt/venv/bin:$PATH' >> ~/.bashrc

head_start_ray_commands:
  - ray stop
  - >-
    ray start --head --port=6379 --dashboard-host=127.0.0.1 --disable-usage-stats
    --autoscaling-config=~/ray_bootstrap_config.yaml
worker_start_ray_commands:
  - ray stop
  - ray start --address=$RAY_HEAD_IP:6379
