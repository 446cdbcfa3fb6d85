"""Writes small TensorFlow graphs as text."""

import numpy as np


def node(name, op, *inputs, **attrs):
    """Each attribute is the text of its value, such as `i: 3`."""
    fields = [f'name: "{name}"', f'op: "{op}"', *(f'input: "{source}"' for source in inputs)]
    fields += [f'attr {{ key: "{key}" value {{ {value} }} }}' for key, value in attrs.items()]
    return f"node {{ {' '.join(fields)} }}\n"


def dims(shape):
    return "unknown_rank: true" if shape is None else " ".join(f"dim {{ size: {size} }}" for size in shape)


def placeholder(name, shape=(), dtype="DT_FLOAT", op="Placeholder"):
    return node(name, op, dtype=f"type: {dtype}", shape=f"shape {{ {dims(shape)} }}")


def variable(name, shape=()):
    return placeholder(name, shape, op="VariableV2")


def const(name, value, *controls, shape=None):
    array = np.asarray(value)
    dtype, field = {"f": ("DT_FLOAT", "float"), "i": ("DT_INT32", "int"), "b": ("DT_BOOL", "bool")}[array.dtype.kind]
    values = " ".join(f"{field}_val: {str(item).lower()}" for item in array.flat)
    tensor = f"dtype: {dtype} tensor_shape {{ {dims(array.shape if shape is None else shape)} }} {values}"
    return node(name, "Const", *controls, value=f"tensor {{ {tensor} }}")


def text(name, value):
    return node(name, "Const", value=f'tensor {{ dtype: DT_STRING string_val: "{value}" }}')


def function(name, arguments, results, *nodes):
    signature = [f'input_arg {{ name: "{argument}" }}' for argument in arguments]
    signature += [f'output_arg {{ name: "r{position}" }}' for position in range(len(results))]
    returns = [f'ret {{ key: "r{position}" value: "{result}" }}' for position, result in enumerate(results)]
    body = [line.replace("node {", "node_def {", 1) for line in nodes]
    return f'function {{ signature {{ name: "{name}" {" ".join(signature)} }} {" ".join([*body, *returns])} }}\n'


def library(*functions):
    return f"library {{ {''.join(functions)} }}\n"


def callee(name):
    return f'func {{ name: "{name}" }}'


def loop(frame, start, limit, *body):
    """A version 1 loop that runs while its carry is below `limit`. The body goes from FRAME/now to FRAME/next."""
    name = f's: "{frame}"'
    return "".join(
        [
            node(f"{frame}/enter", "Enter", start, frame_name=name),
            node(f"{frame}/limit", "Enter", limit, frame_name=name, is_constant="b: true"),
            node(f"{frame}/merge", "Merge", f"{frame}/enter", f"{frame}/again"),
            node(f"{frame}/less", "Less", f"{frame}/merge", f"{frame}/limit"),
            node(f"{frame}/test", "LoopCond", f"{frame}/less"),
            node(f"{frame}/switch", "Switch", f"{frame}/merge", f"{frame}/test"),
            node(f"{frame}/now", "Identity", f"{frame}/switch:1"),
            *body,
            node(f"{frame}/again", "NextIteration", f"{frame}/next"),
            node(f"{frame}/exit", "Exit", f"{frame}/switch"),
        ]
    )


def write(folder, *nodes, name="graph.pbtxt"):
    path = folder / name
    path.write_text("".join(nodes) + "versions { producer: 27 }\n", encoding="utf-8")
    return path
