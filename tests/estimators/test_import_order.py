import subprocess
import sys

SELECTOR_FIRST = """
import sys
assert "imblearn" not in sys.modules
from smoteopt_ray import MemeticSelector
import sklearn

sklearn.set_config(enable_metadata_routing=True)
selector = MemeticSelector().set_fit_resample_request(groups=True)
assert selector.get_metadata_routing().consumes("fit_resample", ["groups"])
"""


def test_selector_requests_metadata_if_imported_before_imbalanced_learn():
    subprocess.run([sys.executable, "-c", SELECTOR_FIRST], check=True, timeout=120)
