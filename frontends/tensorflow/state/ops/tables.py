"""Lookup tables with integer keys. A table is filled at load, and is a constant from then on."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass

import numpy as np

from tfc.dialects import sorting, tensor
from tfc.dialects.core import Array, Value, i64
from tfc.frontends.tensorflow.graph.nodes import NodeDef
from tfc.frontends.tensorflow.items import Atom, Item
from tfc.frontends.tensorflow.ops.registry import traits
from tfc.frontends.tensorflow.state.ops.variables import variable_name
from tfc.frontends.tensorflow.state.store import StatefulNode, UnsetVariable, stateful, variable_key

STATIC_TABLES = ("HashTable", "HashTableV2")
TABLES = (*STATIC_TABLES, "MutableHashTable", "MutableHashTableV2", "MutableHashTableOfTensorsV2")
FILLERS = ("InitializeTable", "InitializeTableV2", "LookupTableImport", "LookupTableImportV2")
_TYPE_ATTRIBUTES = ("key_dtype", "value_dtype", "Tin", "Tout", "Tkey", "Tval", "Tkeys", "Tvalues")


def table_parts(node: NodeDef) -> tuple[str, str]:
    """The names under which the store has a table's keys and its values."""
    return f"{variable_name(node)}:keys", f"{variable_name(node)}:values"


def holds_strings(node: NodeDef) -> bool:
    """Whether the node makes, fills or reads a table whose keys or values are strings."""
    is_of_table = node.op in (*TABLES, *FILLERS) or traits(node.op).only_reads
    return is_of_table and any(node.attrs.get(name) == "string" for name in _TYPE_ATTRIBUTES)


@dataclass(frozen=True)
class Table(Atom):
    name: str
    keys: Hashable
    values: Hashable
    is_static: bool

    def __str__(self) -> str:
        return f"the table '{self.name}'"


@stateful(*TABLES, is_result=False)
def _table(node: StatefulNode) -> Item:
    keys, values = map(variable_key, table_parts(node.definition))
    return Table(node.name, keys, values, node.op in STATIC_TABLES)


@stateful(*FILLERS, writes=True)
def _fill(node: StatefulNode) -> Item:
    table, keys, values = node.item(0, Table, "a table"), node.tensor(1), node.tensor(2)
    if keys.rank != 1 or not keys.dtype.is_integer or not values.rank:
        node.refuse(f"expected a vector of integer keys and a value for each, found {keys.type} and {values.type}")
    node.state.store |= {table.keys: keys, table.values: tensor.expect_shape(values, keys.shape)}
    return []


def _contents(node: StatefulNode) -> tuple[Array, Value]:
    """The distinct keys in order, and their values. Where a key repeats, its last value counts."""
    table = node.item(0, Table, "a table")
    keys, values = node.state.store.get(table.keys), node.state.store.get(table.values)
    if not isinstance(keys, Value) or not isinstance(values, Value):
        raise UnsetVariable(f"{table} has not been filled", node.builder.location)
    if (given := keys.constant) is None:
        node.refuse(f"the keys of {table} must be constants; if they come from a placeholder, give it in constants=")
    distinct, last, places = np.unique(given[::-1], return_index=True, return_inverse=True)
    rows = len(given) - 1 - last
    if (held := values.constant) is None:
        return distinct, tensor.gather(values, node.builder.constant(rows))
    if table.is_static and not np.array_equal(held[rows][places], held[::-1], equal_nan=True):
        node.refuse(f"{table} is given different values for one key")
    return distinct, node.builder.constant(held[rows])


@stateful("LookupTableFind", "LookupTableFindV2", only_reads=True)
def _find(node: StatefulNode) -> Item:
    (distinct, values), wanted, default = _contents(node), node.tensor(1), node.tensor(2)
    shape = [*wanted.shape, *values.shape[1:]]
    if not distinct.size:
        return tensor.broadcast_to(default, shape)
    keys = node.builder.constant(distinct)
    places = tensor.reshape(sorting.searchsorted(keys, tensor.flatten(wanted)), shape=wanted.shape)
    places = tensor.minimum(places, distinct.size - 1)
    is_found = tensor.eq(tensor.gather(keys, places), wanted)
    is_found = tensor.reshape(is_found, shape=[*wanted.shape, *[1] * (values.rank - 1)])
    return tensor.select(is_found, tensor.gather(values, places), tensor.broadcast_to(default, shape))


@stateful("LookupTableSize", "LookupTableSizeV2", only_reads=True)
def _size(node: StatefulNode) -> Item:
    return node.builder.constant(_contents(node)[0].size, i64)


@stateful("LookupTableExport", "LookupTableExportV2", outputs=("keys", "values"), only_reads=True)
def _export(node: StatefulNode) -> Item:
    distinct, values = _contents(node)
    return [node.builder.constant(distinct), values]
