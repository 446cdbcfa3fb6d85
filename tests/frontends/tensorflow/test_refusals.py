import pytest
from support import recorded_models
from support.graphs import callee, const, function, library, loop, node, placeholder, variable, write

import tfc

X, TEN, P = placeholder("x"), const("ten", 10.0), placeholder("p", dtype="DT_BOOL")
NEGATED = (X, node("y", "Neg", "x"))
RESULT = node("y", "Identity", "f/exit")


def calling(name, *functions):
    return X, node("y", "PartitionedCall", "x", f=callee(name)), library(*functions)


def doubling_calls(depth):
    def level(k):
        calls = [node(name, "PartitionedCall", "a", f=callee(f"f{k + 1}")) for name in "pq"]
        return function(f"f{k}", ["a"], ["s:z:0"], *calls, node("s", "Add", "p:output:0", "q:output:0"))

    return calling("f0", *map(level, range(depth)), function(f"f{depth}", ["a"], ["a"]))


GRAPHS = {
    "a value crosses frames": (
        (X, TEN, loop("f", "x", "ten", node("f/next", "Add", "f/now", "ten")), RESULT),
        ["node 'f/next'", "the frame 'f'", "'ten' is in the top level"],
    ),
    "a frame has two parents": (
        (X, TEN, loop("f", "x", "ten", node("f/next", "Enter", "f/now", frame_name='s: "f"')), RESULT),
        ["node 'f/next'", "do not nest", "from the frame 'f'", "from the top level"],
    ),
    "an output is inside a loop": (
        (X, TEN, loop("f", "x", "ten", node("f/next", "Neg", "y"), node("y", "Neg", "f/now"))),
        ["node 'y'", "inside a loop"],
    ),
    "a carry changes rank": (
        (X, TEN, loop("f", "x", "ten", node("f/next", "Pack", "f/now")), RESULT),
        ["node 'f/merge'", "enters as f32 ", "f32[1]"],
    ),
    "branches differ in rank": (
        (X, P, node("s", "Switch", "x", "p"), node("a", "Pack", "s:1", "s:1"), node("y", "Merge", "s", "a")),
        ["node 'y'", "f32[2] and another f32"],
    ),
    "a cycle": ((node("a", "Neg", "y"), node("y", "Neg", "a")), ["a <- y <- a"]),
    "a missing node": ((placeholder("input"), node("y", "Neg", "imput")), ["node 'y'", "'imput'", "'input'"]),
    "a missing output": ((X, node("a", "Neg", "x"), node("y", "Neg", "a:1")), ["node 'y'", "no output 1"]),
    "a missing function": (calling("fn", function("fun", ["a"], ["a"])), ["node 'y'", "'fn'", "'fun'"]),
    "recursion": (
        calling("f", function("f", ["a"], ["c:output:0"], node("c", "PartitionedCall", "a", f=callee("f")))),
        ["'f' calls itself"],
    ),
    "calls that multiply": (doubling_calls(40), ["the limit"]),
    "a fault inside a function": (
        calling("f", function("f", ["a"], ["m:product:0"], node("m", "MatMul", "a", "a"))),
        ["node 'y/m'"],
    ),
    "variables without values": (
        (variable("v"), variable("w"), node("y", "Add", "v", "w")),
        ["'v', 'w'", "checkpoint=", "init="],
    ),
    "unsupported ops": (
        (
            placeholder("file", dtype="DT_STRING"),
            node("a", "Unzip", "file"),
            node("b", "Decode", "a"),
            node("y", "Neg", "b:1"),
        ),
        ["Decode, at the node 'b'", "Unzip, at the node 'a'", "inputs=['b:1']"],
    ),
    "an unknown rank": ((placeholder("x", None), node("y", "Neg", "x")), ["inputs={'x': 'f32[?,?]'}"]),
    "too many values": ((const("y", [1, 2, 3], shape=[2]),), ["node 'y'", "2 elements, found 3"]),
    "a huge padded constant": ((const("y", [1, 2], shape=[2**40]),), ["node 'y'"]),
    "too many outputs": ((placeholder("x", [-1]), node("y", "Unpack", "x", num="i: 2000000000")), ["'num'", "limit"]),
    "too many axes": ((X, const("axes", 0, shape=[2**31]), node("y", "Sum", "x", "axes")), ["node 'y'", "at most"]),
    "a tensor for a shape": (
        (node("x", "Placeholder", dtype="type: DT_FLOAT", shape="tensor { dtype: DT_INT32 }"), node("y", "Neg", "x")),
        ["'shape' holds a tensor"],
    ),
    "bad syntax": ((X, "node { name 3 }\n"), ["graph.pbtxt:2:"]),
}

OPTIONS = {
    "a misspelt output": ({"outputs": ["Y/"]}, ["'Y/'", "likely ones are y"]),
    "a misspelt input": ({"inputs": ["xx"]}, ["did you mean 'x'"]),
    "an input left out": ({"inputs": []}, ["not fed: 'x'"]),
    "the wrong type": ({"inputs": {"x": "i32[3]"}}, ["given as i32[3]", "has it as f32"]),
    "the wrong constant": ({"constants": {"x": [1, 2]}}, ["given as f32[2]"]),
    "one tensor twice": ({"inputs": ["x"], "constants": {"x:0": 1}}, ["fed twice"]),
    "a signature": ({"signature": "predict"}, ["no signature 'predict'"]),
    "a checkpoint": ({"checkpoint": "nowhere"}, ["nowhere.index"]),
}


def assert_refused(path, words, **options):
    with pytest.raises(tfc.LoadError) as caught:
        tfc.load(path, **options)
    assert [word for word in words if word not in str(caught.value)] == [], caught.value


@pytest.mark.parametrize("name", GRAPHS)
def test_an_ill_formed_graph(name, tmp_path):
    nodes, words = GRAPHS[name]
    assert_refused(write(tmp_path, *nodes), words, outputs=["y"])


@pytest.mark.parametrize("name", OPTIONS)
def test_an_option_that_does_not_fit(name, tmp_path):
    options, words = OPTIONS[name]
    assert_refused(write(tmp_path, *NEGATED), words, **options)


@pytest.mark.parametrize(
    ("name", "content", "what"),
    [
        ("model.h5", b"\x89HDF\r\n\x1a\n", "Keras"),
        ("model.keras", b"PK\x03\x04", "Keras"),
        ("model.pb", b"\x08\x07\x12\x07pytorch", "ONNX"),
        ("model.pb", b"\x1c\0\0\0TFL3", "Lite"),
        ("model.pb", b"", "empty"),
    ],
)
def test_a_file_of_another_kind(tmp_path, name, content, what):
    (tmp_path / name).write_bytes(content)
    assert_refused(tmp_path / name, [name, what, "SavedModel"])


def test_an_initialiser_that_is_too_large(tmp_path):
    nodes = variable("y", [2**20, 2**20]), const("c", 0.0, shape=[2**20, 2**20]), node("init", "Assign", "y", "c")
    assert_refused(write(tmp_path, *nodes), ["'y'", "the limit"], outputs=["y"], init=["init"])


def test_an_initialiser_that_never_ends(tmp_path):
    endless = const("one", 1.0), TEN, loop("f", "one", "ten", node("f/next", "Neg", "f/now"))
    path = write(tmp_path, variable("y"), *endless, node("init", "Assign", "y", "f/exit"))
    assert_refused(path, ["node 'f/test'", "limit"], outputs=["y"], init=["init"])


def test_damaged_weights(tmp_path):
    case = recorded_models.unpack("checkpoint_with_other_names_v1", tmp_path)
    (data,) = tmp_path.glob("weights/*.data-*")
    data.write_bytes(b"\x01" + data.read_bytes()[1:])
    assert_refused(case.pop("path"), ["checksum"], **case)
