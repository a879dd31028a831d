"""The deployment files. cluster/validate.py checks them against the schemas that Ray lacks."""

import os
import re
from pathlib import Path

import pytest
import yaml
from ray.autoscaler._private.util import prepare_config, validate_config

from tests.commands import run_cli

ROOT = Path(__file__).parents[2]


def load_yaml(name):
    return yaml.safe_load((ROOT / name).read_text())


def test_launcher_config_is_valid_under_rays_schema():
    launcher = load_yaml("cluster/launcher.yaml")
    validate_config(prepare_config(launcher))  # as `ray up` does: fill in defaults, then check
    assert launcher["auth_mode"] == "token"
    assert all((ROOT / source).exists() for source in launcher["file_mounts"].values())


def test_kuberay_clusters_match_the_image_and_need_a_token():
    (version,) = re.findall(r"ray==(\S+)", (ROOT / "docker/Dockerfile").read_text())
    cluster = load_yaml("cluster/raycluster.yaml")["spec"]
    assert cluster == load_yaml("cluster/rayjob.yaml")["spec"]["rayClusterSpec"]
    assert cluster["rayVersion"] == version
    assert cluster["authOptions"] == {"mode": "token"}
    assert cluster["headGroupSpec"]["serviceType"] == "ClusterIP"


@pytest.mark.parametrize(
    "name", ["cluster/raycluster.yaml", "cluster/rayjob.yaml", "docs/clusters.md"]
)
def test_the_kuberay_operator_version_is_named(name):
    assert "KubeRay operator 1.6.0 or later" in (ROOT / name).read_text()


def test_the_image_and_the_launcher_use_the_projects_python():
    version = (ROOT / ".python-version").read_text().strip()
    assert f"FROM python:{version}." in (ROOT / "docker/Dockerfile").read_text()
    assert load_yaml("cluster/launcher.yaml")["setup_commands"][0].startswith(f"python{version} ")


def test_compose_needs_a_token_and_publishes_on_loopback_only():
    for service in load_yaml("docker/compose.yaml")["services"].values():
        assert service["environment"]["RAY_AUTH_TOKEN"].startswith("${RAY_AUTH_TOKEN:?")
        assert all(port.startswith("127.0.0.1:") for port in service.get("ports", []))


@pytest.mark.parametrize("command", ["search", "suite", "reproduce"])
def test_job_config_is_accepted(command, tmp_path):
    config_file = ROOT / "jobs" / f"{command}.toml"
    assert f"smoteopt_ray {command} --config jobs/{config_file.name}" in config_file.read_text()
    job_environment = {**os.environ, "RAY_JOB_CONFIG_JSON_ENV_VAR": "{}"}
    process = run_cli(command, "--config", config_file, status=2, env=job_environment, cwd=tmp_path)
    assert "Give --out an absolute path" in process.stderr  # and nothing else is missing
