"""A name that the table of arrivals lacks is an error, wherever it is used."""

from dataclasses import replace

import pytest

from nnx_verify.engine.known_failures import symptoms
from nnx_verify.engine.law import PinnedBug
from nnx_verify.flax_api import ARRIVALS, accepts, has
from nnx_verify.options import Options
from nnx_verify.plugin.declarations import law, observation
from nnx_verify.plugin.items import checks_of


def check(declare):
    return checks_of(declare(lambda: None))[0]


USES = {
    "has": has,
    "law": lambda name: check(law(needs=[name])).run(Options()),
    "observation": lambda name: check(observation(needs=[name])).run(Options()),
    "symptom": lambda name: PinnedBug(check(law()), replace(symptoms()[0], needs=[name])).run(
        Options()
    ),
}


@pytest.mark.parametrize("use", USES)
def test_a_misspelt_name_is_an_error_that_names_the_near_match(use):
    with pytest.raises(LookupError, match=r"'nnx.WieghtNorm' is not .* mean 'nnx.WeightNorm'"):
        USES[use]("nnx.WieghtNorm")


def test_a_misspelt_option_is_an_error():
    assert accepts("Conv", "padding")
    with pytest.raises(LookupError, match=r"mean 'nnx.Conv\(padding\)'"):
        accepts("Conv", "paddding")


def test_a_name_like_no_other_gets_no_hint():
    with pytest.raises(LookupError, match=r"flax_arrivals.toml$"):
        has("???")


def test_each_option_of_an_entry_has_its_own_date():
    assert ARRIVALS["nnx.Conv(strides)"] == "0.10.0"
    assert ARRIVALS["nnx.Conv(bias_metadata)"] == ARRIVALS["nnx.Conv(kernel_metadata)"] == "0.12.1"
