import pytest

from smoteopt_ray.errors import InputError
from smoteopt_ray.runs.problems import parse_param
from tests.support.parser_properties import PROPERTIES, run_property


@pytest.mark.parametrize("target", PROPERTIES)
def test_parser_matches_its_oracle_and_raises_only_input_error(target):
    assert run_property(target, max_examples=25, random_seed=0)


@pytest.mark.parametrize("value", ["a,", "1,,2", "-1e308:1e308", "1e-308:1e308", "1:" + "9" * 20])
def test_param_with_an_empty_choice_or_an_overflowing_range_is_refused(value):
    with pytest.raises(InputError, match="--param"):
        parse_param(f"x={value}")
