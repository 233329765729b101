"""A sample of tft's own tests. `python tests/tft_suite.py` runs them all."""

import pytest
import tft_suite

SAMPLE = [
    "BeamImplTest.testWithUnicode",
    "BeamImplTest.testScaleMinMaxConstantElementwise",
    "BeamImplTest.testStringToTFIDFEmptyDoc",
]


@pytest.mark.parametrize("name", SAMPLE)
def test_tft_s_own_test_passes_through_remap(name):
    reached_remap, traceback = tft_suite.outcome(name)
    assert reached_remap
    assert not traceback, traceback
