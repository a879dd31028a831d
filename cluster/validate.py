"""Check the deployment files against their official schemas.

python cluster/validate.py KUBERAY COMPOSE_SPEC

The arguments are checkouts of ray-project/kuberay and compose-spec/compose-spec.
"""

import argparse
import json
from pathlib import Path
from typing import Any

import jsonschema
import yaml

ROOT = Path(__file__).parents[1]


def forbid_unknown_fields(schema: Any) -> Any:
    """Return `schema` with unknown fields forbidden, which Kubernetes would drop silently."""
    if not isinstance(schema, dict):
        return schema
    result = {key: forbid_unknown_fields(value) for key, value in schema.items()}
    if schema.get("type") == "object" and "properties" in schema:
        result.setdefault("additionalProperties", False)
    return result


def load_resource_schema(kuberay: Path, plural: str) -> Any:
    """Return the v1 schema of the custom resource `plural` from the checkout `kuberay`."""
    definition = kuberay / f"ray-operator/config/crd/bases/ray.io_{plural}.yaml"
    versions = yaml.safe_load(definition.read_text())["spec"]["versions"]
    return forbid_unknown_fields(
        next(version for version in versions if version["name"] == "v1")["schema"][
            "openAPIV3Schema"
        ]
    )


def main() -> None:
    """Validate each deployment file, and raise on the first invalid one."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kuberay", type=Path)
    parser.add_argument("compose_spec", type=Path)
    paths = parser.parse_args()
    cluster = load_resource_schema(paths.kuberay, "rayclusters")
    # KubeRay's schema embeds Kubernetes' own for a claim's `spec`, under ephemeral volumes.
    claim = cluster
    for key in ("spec", "headGroupSpec", "template", "spec", "volumes"):
        claim = claim["properties"][key]
    claim = claim["items"]["properties"]["ephemeral"]["properties"]["volumeClaimTemplate"]
    schemas = {
        "cluster/raycluster.yaml": cluster,
        "cluster/rayjob.yaml": load_resource_schema(paths.kuberay, "rayjobs"),
        "cluster/volume.yaml": {"properties": claim["properties"]},
        "docker/compose.yaml": json.loads(
            (paths.compose_spec / "schema/compose-spec.json").read_text()
        ),
    }
    for name, schema in schemas.items():
        jsonschema.validate(yaml.safe_load((ROOT / name).read_text()), schema)
        print(f"{name} is valid")


if __name__ == "__main__":
    main()
