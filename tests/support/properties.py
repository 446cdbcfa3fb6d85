"""What must hold for every program."""

import re
from unittest import mock

from support.generator import arguments_for

import tfc
from tfc.check import Checker, Verdict
from tfc.check.kernels import call_native
from tfc.check.rounding import Allowance
from tfc.check.runs import Outcome, Run
from tfc.driver.pipeline import REFERENCE, run_passes
from tfc.lowering import tuning
from tfc.lowering.loops import sharding

EAGER = {
    "MIN_PARALLEL_WORK": 4,
    "BLOCK_WORK": 60,
    "PARTIAL_WORK": 24,
    "PANEL_DEPTH": 6,
    "SMALL_OPERAND": 64,
    "BAND_BYTES": 64,
    "MIN_BANDED_BYTES": 0,
    "MAX_ROW_BYTES": 256,
    "MIN_UNPADDED_CHANNELS": 1,
    "TILED_GRAIN": 4,
    "MIN_TILED_ROWS": 1,
}
"""With this tuning, small tensors are cut into blocks and shared among threads as large ones are."""


def assert_properties(program, cpus=(), is_eager=False):
    """Gives a letter for each call: "." if all agreed, "!" if it failed everywhere, "?" if rounding left a doubt."""
    if not is_eager:
        return _assert_properties(program, cpus)
    with mock.patch.multiple(tuning, **EAGER), mock.patch.multiple(sharding, SHARE_ROWS=2, SHARE_ELEMENTS=2):
        return _assert_properties(program, cpus)


def _rounding_decides_failure(module, arguments, failure):
    """As when an index is cast from a sum. Then the check would excuse even a call that does not fail."""
    return Allowance(module, "main", arguments, failure).judge("", Outcome()).verdict is Verdict.INCONCLUSIVE


def _assert_properties(program, cpus):
    checker = Checker(program.module, cpus=cpus, guard_pages=True)
    assert not checker.breakage, f"lowering: {checker.breakage}"
    lowered, letters = checker.stages[-1][1], ""
    for text in map(str, (program.module, lowered)):
        assert str(tfc.parse(text)) == text, "text: it does not round-trip"
    for line in program.calls:
        arguments = arguments_for(program.module, line)
        findings = list(checker.findings(arguments))
        assert findings[-1].verdict is not Verdict.DIFFERS, f"{line}: {findings[-1]}"
        if any(
            each.verdict is Verdict.INCONCLUSIVE and not re.search("gradient|tangent", each.subject)
            for each in findings
        ):
            letters += "?"
        elif found := call_native(checker.image(checker.cpus[0]), 1, arguments).error:
            expected = Run(lowered).call("main", arguments)
            is_alike = found == expected.error
            is_explained = is_alike or _rounding_decides_failure(program.module, arguments, expected)
            assert is_explained, f"{line}: the error is {found!r}, expected {expected.error!r}"
            on_numpy = Run(run_passes(program.module, REFERENCE)).call("main", arguments)
            is_explained = on_numpy.error or _rounding_decides_failure(program.module, arguments, expected)
            assert is_explained, f"{line}: the error is {found!r}, but the NumPy backend gives results"
            letters += "!" if is_alike else "?"
        else:
            letters += "."
    return letters
