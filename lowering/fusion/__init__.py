"""Turns tensor ops into kernels: `checks` takes out what can fail, `demand` and `plan` decide, `emit` builds."""

from tfc.lowering.fusion.checks import separate_checks
from tfc.lowering.fusion.contractions import shape_contractions
from tfc.lowering.fusion.emit import fuse

__all__ = ["fuse", "separate_checks", "shape_contractions"]
