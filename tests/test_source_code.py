import hashlib
import json
import shutil
import subprocess
import sys

import pytest

from smoteopt_ray.source_code import hash_factory_sources, list_changed_modules

SOURCES = {
    "models.py": (
        "import json, numpy, smoteopt_ray.errors\n"
        "from toolkit.layers import WIDTH\n"
        "def make():\n"
        "    import deferred, not_installed, outer.inner.leaf\n"
        "    __import__('dynamic')\n"
    ),
    "deferred.py": "import models\nraise SystemExit('must not be executed')\n",
    "dynamic.py": "invalid syntax here\n",
    "outer/inner/leaf.py": "",
    "toolkit/__init__.py": "from . import defaults\n",
    "toolkit/defaults.py": "",
    "toolkit/layers.py": "from .sizes import WIDTH\n",
    "toolkit/sizes.py": "WIDTH = 3\n",
    "toolkit/unused.py": "",
}


def write_sources(directory):
    for name, source in SOURCES.items():
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_text(source)
    return directory


def hash_in_subprocess(directory, module="models", preamble=""):
    code = (
        f"import json, sys; sys.path.insert(0, {str(directory)!r}); import {module}\n{preamble}\n"
        "from smoteopt_ray.source_code import hash_factory_sources\n"
        f"print(json.dumps(hash_factory_sources('{module}:make')))"
    )
    return json.loads(subprocess.check_output([sys.executable, "-B", "-c", code]))


def test_hashes_cover_exactly_the_imported_user_modules(tmp_path):
    expected = {
        name.removesuffix(".py").removesuffix("/__init__").replace("/", "."): hashlib.sha256(
            source.encode()
        ).hexdigest()[:32]
        for name, source in SOURCES.items()
        if "unused" not in name
    }
    assert hash_in_subprocess(write_sources(tmp_path)) == expected


def test_hashes_ignore_the_location_and_other_imports(tmp_path):
    first, second = (write_sources(tmp_path / name) for name in ("first", "second"))
    preamble = "import toolkit.unused, outer.inner.leaf"
    assert hash_in_subprocess(first) == hash_in_subprocess(second, preamble=preamble)


def test_a_zip_archive_has_the_hashes_of_its_files(tmp_path):
    directory = write_sources(tmp_path / "source")
    archive = shutil.make_archive(tmp_path / "archive", "zip", directory)
    expected = hash_in_subprocess(directory, "toolkit.layers")
    assert hash_in_subprocess(archive, "toolkit.layers") == expected


@pytest.mark.parametrize(
    ("location", "expected"), [("project", "toolkit.sizes"), ("site-packages", "toolkit.*")]
)
def test_an_edited_helper_is_listed(tmp_path, location, expected):
    directory = write_sources(tmp_path / location)
    stored = hash_in_subprocess(directory, "toolkit.layers")
    (directory / "toolkit/sizes.py").write_text("WIDTH = 4\n")
    current = hash_in_subprocess(directory, "toolkit.layers")
    assert list_changed_modules(stored, current) == [expected]


def test_a_standard_library_factory_has_one_hash():
    assert list(hash_factory_sources("json:JSONDecoder")) == ["json"]


def test_removed_modules_are_listed_and_added_ones_are_not():
    stored, current = {"same": "1", "removed": "2"}, {"same": "1", "added": "3"}
    assert list_changed_modules(stored, current) == ["removed"]
