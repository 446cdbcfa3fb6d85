"""The table of ops in docs/reference/onnx-ops.md."""

from itertools import groupby
from pathlib import Path

from tfc.frontends.onnx.ops import CONVERTERS

PAGE = Path(__file__).parents[2] / "docs" / "reference" / "onnx-ops.md"
HEAD = """# ONNX ops

tfc converts these {count} ops itself. Any other op that the standard defines by a function body is imported through
that body, as are `Attention`, `RotaryEmbedding`, the losses and the window functions. A node with an attribute, an
input or an element type that tfc lacks is refused by name.
[Importing](../importing.md#when-a-model-is-refused) says what to do about one.

`python tests/support/onnx_ops.py` writes this page from the code.

| Domain | Initial | Ops |
| --- | --- | --- |
"""


def current_page():
    groups = groupby(sorted(CONVERTERS), lambda key: (key[0] or "ai.onnx", key[1][0]))
    rows = [f"| `{domain}` | {first} | {', '.join(f'`{op}`' for _, op in ops)} |\n" for (domain, first), ops in groups]
    return HEAD.format(count=len(CONVERTERS)) + "".join(rows)


if __name__ == "__main__":
    PAGE.write_text(current_page(), encoding="utf-8")
