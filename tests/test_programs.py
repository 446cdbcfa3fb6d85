"""Runs the files of tests/programs and tests/invalid. Their format is in support/irfiles.py."""

import re
from functools import cache

import numpy as np
import pytest
from support.irfiles import INVALID, PROGRAMS, call, marked, read_calls, split_programs

import tfc
from tfc.dialects.core import f64
from tfc.driver import pipeline

STEP = 1e-6

each_program = pytest.mark.parametrize("path", PROGRAMS, ids=lambda path: path.stem)


@cache
def load(path):
    return tfc.load(path)


def entries(path):
    return list(dict.fromkeys(each.entry for each in read_calls(path)))


def doubles(names, values):
    return [name for name, value in zip(names, values) if value.dtype is f64]


def differentiable():
    for path in PROGRAMS:
        for entry in entries(path):
            function = load(path).entry(entry)
            results = doubles(function.result_names, function.body.results)
            arguments = doubles(function.argument_names, function.body.arguments)
            if results and arguments and not load(path).variables:
                yield pytest.param(path, entry, results[0], arguments, id=f"{path.stem}-{function.name}")


@each_program
def test_answers(path, backend):
    programs = {entry: tfc.compile(load(path), backend, entry=entry) for entry in entries(path)}
    assert programs
    for each in read_calls(path):
        if each.error:
            with pytest.raises(tfc.Error, match=re.escape(each.error)):
                call(programs[each.entry], each.arguments)
            continue
        results = call(programs[each.entry], each.arguments)
        assert results.keys() == each.results.keys()
        for name, found in results.items():
            wanted = np.array(each.results[name], found.dtype)
            tolerance = 8 * np.finfo(found.dtype).eps if found.dtype.kind in "fc" else 0
            np.testing.assert_allclose(found, wanted, rtol=tolerance, strict=True, err_msg=f"{name} of {each}")


@each_program
def test_every_stage_round_trips(path):
    modules = [load(path)]
    for entry in entries(path):
        modules += [module for _, module in pipeline.stages(load(path), pipeline.NATIVE, entry)]
    for text in dict.fromkeys(map(str, modules)):
        assert str(tfc.parse(text)) == text


def assert_matches_differences(path, entry, module, of, wrt, backend):
    """Holds the gradients of `of` against central differences along a random direction, at each call's arguments."""
    reference = tfc.compile(module, "numpy", entry=entry)
    derived = tfc.compile(tfc.grad(module, of, wrt, entry=entry), backend, entry=entry)
    random = np.random.default_rng(0)
    for each in read_calls(path):
        if each.entry != entry or each.error:
            continue
        direction = {name: random.uniform(0.5, 1, np.shape(each.arguments[name])) for name in wrt}
        moved = [{name: each.arguments[name] + step * direction[name] for name in wrt} for step in (STEP, -STEP)]
        ahead, behind = (call(reference, each.arguments | arguments)[of].sum() for arguments in moved)
        gradients = derived(**each.arguments)[-len(wrt) :]
        slope = sum(np.sum(gradient * direction[name]) for name, gradient in zip(wrt, gradients))
        assert slope == pytest.approx((ahead - behind) / (2 * STEP), rel=1e-6, abs=1e-6), each


@pytest.mark.parametrize(("path", "entry", "of", "wrt"), list(differentiable()))
class TestGradients:
    def test_first_order(self, path, entry, of, wrt, backend):
        assert_matches_differences(path, entry, load(path), of, wrt, backend)

    def test_second_order(self, path, entry, of, wrt):
        first = tfc.grad(load(path), of, wrt[:1], entry=entry)
        assert_matches_differences(path, entry, first, f"d_{wrt[0]}", wrt, "numpy")


def invalid_programs():
    for path in INVALID:
        for text in split_programs(path):
            yield pytest.param(text, id=f"{path.stem}:{marked(text, 'error')[0][0]}")


@pytest.mark.parametrize("text", list(invalid_programs()))
def test_invalid_program_is_refused_at_its_line(text):
    with pytest.raises((tfc.ParseError, tfc.VerifyError)) as caught:
        tfc.parse(text)
    ((line, message),), error = marked(text, "error"), caught.value
    assert message in error.message
    assert error.location.line == line
    assert [(place.line, note) for note, place in error.notes] == marked(text, "note")
