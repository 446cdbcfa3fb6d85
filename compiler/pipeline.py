"""The released name of `tfc.driver.pipeline`."""

from tfc.driver.pipeline import NATIVE, PASSES, REFERENCE, run_passes, stages

__all__ = ["NATIVE", "PASSES", "REFERENCE", "run_passes", "stages"]
