import tracemalloc

import pytest

import tfc
from tfc.textir import functions


def main(body):
    return f"func @main(%x: f32[N], %c: bool) {{\n{body}\n}}\n"


def call_chain(length, calls):
    callers = [f"func @f{at}() {{\n" + f"call @f{at + 1}()\n" * calls + "}\n" for at in range(length)]
    return [*callers, f"func @f{length}() {{}}\n"]


REFUSED = {
    "regions nest more than 40": main("scf.if %c {\n" * 41 + "}\n" * 41),
    "brackets nest more than 100": main("%y = tensor.constant " + "[" * 100_000),
    "rank 17": main(f"%y = tensor.constant 0 : f32{[1] * 17}"),
    "too many elements": main(f"%y = tensor.constant 0 : f32{[2**40, 2**40]}"),
    "at most 40 digits": main(f"%y = tensor.constant {'9' * 5000} : i64"),
    "size is past the limits": main(f"%y = tensor.iota {{count = {'*'.join(['(N + 1)'] * 1000)}}}"),
    "256 MiB": "variable @v : f32[1000000000000] = 0\n" + main(""),
    "calls nest more than 64": "".join(call_chain(2000, 1)),
    "64 deep": "".join(reversed(call_chain(100, 1))),
    "inlining the calls": "".join(call_chain(40, 2)),
}


@pytest.mark.parametrize("message", REFUSED)
def test_past_a_limit(message):
    with pytest.raises(tfc.Error, match=message):
        tfc.parse(REFUSED[message])


def test_loops_that_would_be_rebuilt_for_ever(monkeypatch):
    monkeypatch.setattr(functions, "REBUILD_ALLOWANCE", 0)
    text = ""
    for at in range(30):
        grow = f"%w{at} = tensor.concat %v, %x {{axis = 0}}\nscf.yield %w{at}"
        text = f"scf.for %i = 0 to N (%v = %x) {{\n{text}\n{grow}\n}}"
    with pytest.raises(tfc.VerifyError, match="too many nested loops"):
        tfc.parse(main(text))


def test_a_huge_splat_takes_no_memory():
    tfc.parse(main(""))
    tracemalloc.start()
    text = str(tfc.parse(main("%y = tensor.constant 1 : f32[1000000,1000000]")))
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert "tensor.broadcast" in text
    assert peak < 2**20


def test_a_long_chain_does_not_recurse():
    chain = "\n".join(f"%v{at + 1} = tensor.neg %v{at}" for at in range(3000))
    assert str(tfc.parse(main(f"%v0 = tensor.abs %x\n{chain}"))).count("tensor.neg") == 3000
