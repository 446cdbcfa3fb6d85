"""A damaged model gives a verified module or a `LoadError`. TFC_MUTATIONS sets how many of each kind are tried."""

import os
import random

import pytest
from support import recorded_models

import tfc
from tfc.frontends.tensorflow.formats.schema import new_message

COUNT = int(os.environ.get("TFC_MUTATIONS", "12"))
EXTREMES = [-(2**31), -1, 0, 2**31 - 1]
GRAPHS = [
    *("read_before_the_first_write_v1", "read_before_the_first_write_v2", "arrays_made_inside_a_loop_v1"),
    *("lowered_function", "scatters_v2", "assignment_in_a_branch_v1", "optional_from_either_branch_v2"),
]
FILES = ["checkpoint_with_other_names_v1", "single_file_checkpoint_v1", "partitioned_checkpoint_v2", "saved_model"]


def damage_bytes(content, dice):
    at = dice.randrange(len(content))
    middle = dice.choice([dice.randbytes(1), b"", b"\xff" * 9, content[at:][:20] * 2, bytes([content[at] ^ 1])])
    return content[:at] if dice.random() < 0.1 else content[:at] + middle + content[at + 1 :]


def damage_graph(content, dice):
    graph = new_message("Graph").FromString(content)
    nodes = dice.choice([graph.node, *(function.node_def or graph.node for function in graph.library.function)])
    node, other = dice.choice(nodes), dice.choice(nodes)
    kind = dice.randrange(7)
    if kind == 0:
        node.op = other.op
    elif kind == 1:
        del node.input[dice.randrange(len(node.input) + 1) :]
    elif kind == 2:
        node.input.append(dice.choice([f"^{other.name}", other.name, *other.input]))
    elif kind == 3 and node.input:
        node.input[dice.randrange(len(node.input))] = dice.choice([other.name, f"{other.name}:1", *other.input])
    elif kind == 4 and node.attr:
        del node.attr[dice.choice(sorted(node.attr))]
    elif kind == 5:
        for attr in node.attr.values():
            if attr.HasField("i"):
                attr.i = dice.choice(EXTREMES)
            elif attr.tensor.int_val:
                attr.tensor.int_val[0] = dice.choice(EXTREMES)
    elif node.attr and other.attr:
        node.attr[dice.choice(sorted(node.attr))].CopyFrom(other.attr[dice.choice(sorted(other.attr))])
    return graph.SerializeToString(deterministic=True)


def try_damage(name, folder, damage):
    case, refused = recorded_models.unpack(name, folder), 0
    files = sorted(file for file in folder.rglob("*") if file.is_file() and file.stat().st_size)
    for seed in range(COUNT):
        dice = random.Random(f"{name} {seed}")
        file = dice.choice(files)
        file.write_bytes(damage(content := file.read_bytes(), dice))
        try:
            tfc.verify(tfc.load(**case))
        except tfc.LoadError:
            refused += 1
        file.write_bytes(content)
    assert refused


@pytest.mark.parametrize("name", GRAPHS)
def test_damaged_graphs(name, tmp_path):
    try_damage(name, tmp_path, damage_graph)


@pytest.mark.parametrize("name", FILES)
def test_damaged_files(name, tmp_path):
    try_damage(name, tmp_path, damage_bytes)
