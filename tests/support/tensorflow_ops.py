"""The table of ops in docs/reference/tensorflow-ops.md."""

from itertools import groupby
from pathlib import Path

from tfc.frontends.tensorflow.support import supported_ops

PAGE = Path(__file__).parents[2] / "docs" / "reference" / "tensorflow-ops.md"
HEAD = """# TensorFlow ops

tfc imports these {count} ops. A node that has an attribute or an element type that tfc lacks is refused by name.
[Importing](../importing.md#when-a-model-is-refused) says what to do about an op that is not here.

`python tests/support/tensorflow_ops.py` writes this page from the code.

| Initial | Ops |
| --- | --- |
"""


def current_page():
    ops = supported_ops()
    groups = groupby(ops, lambda op: op[0])
    rows = [f"| {initial} | {', '.join(f'`{op}`' for op in group)} |\n" for initial, group in groups]
    return HEAD.format(count=len(ops)) + "".join(rows)


if __name__ == "__main__":
    PAGE.write_text(current_page(), encoding="utf-8")
