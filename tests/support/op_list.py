"""The list of ops in docs/reference/ops.md."""

from itertools import groupby
from pathlib import Path

from tfc.dialects.core import REGISTRY
from tfc.dialects.core.attributes import REQUIRED

PAGE = Path(__file__).parents[2] / "docs" / "reference" / "ops.md"
LAST_WRITTEN_LINE = "writes the rest of this page from the definitions.\n"


def _row(op):
    counts = op.arity if isinstance(op.arity, range) else [op.arity]
    operands = f"{counts[0]} or more" if len(counts) > 8 else " or ".join(map(str, counts))
    attributes = [f"`{name}`" if kind.default is REQUIRED else f"[`{name}`]" for name, kind in op.attributes.items()]
    summary = op.summary.replace("|", "\\|")
    return f"| `{op.name}` | {operands} | {', '.join(attributes)} | {summary} |"


def current_page():
    ops = [op for _, op in sorted(REGISTRY.items())]
    lines = []
    for dialect, members in groupby(ops, lambda op: op.name.partition(".")[0]):
        head = ["", f"## {dialect}", "", "| Op | Operands | Attributes | Gives |", "| --- | --- | --- | --- |"]
        lines += [*head, *map(_row, members)]
    written = PAGE.read_text(encoding="utf-8").partition(LAST_WRITTEN_LINE)[0]
    return written + LAST_WRITTEN_LINE + "\n".join(lines) + "\n"


if __name__ == "__main__":
    PAGE.write_text(current_page(), encoding="utf-8")
