"""What cannot be compiled, and what fails at run time. The line of each case that says `# here` must be named."""

import collections
import inspect
import re
import runpy
import time

import numpy as np
import pytest

import tfc

HISTORY, CASES = [], []


def gives(error, pattern):
    return lambda function: CASES.append(pytest.param(function, error, pattern, id=function.__name__))


@gives(tfc.TraceError, "`total` is a number on one path and an array of the rank 1 on another")
def a_variable_changes_its_rank(x, n):
    total = 0.0
    for _ in range(n):
        total = total + x  # here
    return total


@gives(tfc.TraceError, "(?s)`try` cannot be compiled.*`inner` is called from here.*`outer` is called from here")
def the_chain_of_calls_is_given(x, n):
    def inner():
        try:  # here
            return x[n]
        except IndexError:
            return 0

    def outer():
        return inner()

    return outer()


@gives(tfc.TraceError, "calls itself to a depth that is not a small constant")
def recursion(x, n):
    def count(k):
        return 0 if k < 1 else count(k - 1) + count(k - 2)  # here

    return count(n)


@gives(tfc.TraceError, "must be known while compiling.*static_argnames")
def a_key_is_known_only_at_run_time(x, n):
    return {1: 2}[n]  # here


@gives(tfc.TraceError, "a list of run-time length also holds; give that list a `.copy")
def a_listed_array_is_changed(x, n):
    history = []
    for _ in range(n):
        x += 1  # here
        history.append(x)
    return history


@gives(tfc.TraceError, "may be held elsewhere too")
def a_row_is_in_a_list_twice(x, n):
    rows = [[0, 0]] * n
    rows[0][0] = 1  # here
    return rows


@gives(tfc.TraceError, "changes its length while it is looped over")
def a_list_grows_under_its_loop(x, n):
    items = [1, 2]
    for item in items:  # here
        if item < n:
            items.append(item + 1)


@gives(tfc.TraceError, "may already have been used up")
def an_iterator_is_used_twice(x, n):
    pairs = zip(x, x)
    for _ in range(n):
        x[0] = sum(a for a, _ in pairs)  # here


@gives(tfc.TraceError, "from outside the function cannot be changed")
def a_global_list_is_changed(x, n):
    HISTORY.append(n)  # here


@gives(tfc.TraceError, "`time.time` cannot be compiled")
def a_function_has_effects(x, n):
    return time.time()  # here


@gives(tfc.TraceError, "cannot print")
def printing(x, n):
    print(n)  # here


@gives(tfc.TraceError, "int64 cannot take a result of float64 in place")
def a_result_does_not_fit(x, n):
    whole = np.arange(n)
    whole += 0.5  # here


@gives(tfc.TraceError, "read-only")
def a_diagonal_is_written(x, n):
    np.diagonal(np.outer(x, x))[0] = 1  # here


@gives(tfc.RunError, "ValueError: 3 is too many for 4")
def raising(x, n):
    for i in range(10):
        if i >= n:
            raise ValueError(f"{i} is too many for {len(x)}")  # here


@gives(tfc.RunError, r"AssertionError: x\[n\] < 0")
def asserting(x, n):
    assert x[n] < 0  # here


@gives(tfc.RunError, "out of range|outside")
def an_index_is_out_of_range(x, n):
    for i in range(n + 2):
        x[i] = 0  # here


@gives(tfc.RunError, "the index 2 is out of range for an axis of the size 2")
def an_index_is_out_of_range_only_for_the_view(x, n):
    return x[:2][n - 1]  # here


@gives(tfc.TraceError, "a deque's `popleft` cannot be compiled; use a list")
def a_deque_changes(x, n):
    waiting = collections.deque([1, 2])
    while waiting:
        n += waiting.popleft()  # here
    return n


@gives(tfc.TraceError, "a Counter's `update` cannot be compiled")
def a_counter_changes(x, n):
    counts = collections.Counter()
    for _ in x:
        counts.update("a")  # here
    return counts["a"]


@gives(tfc.TraceError, "a defaultdict cannot gain a key")
def a_defaultdict_changes(x, n):
    sums = collections.defaultdict(float)
    return (sums["a"] if n > 9 else 0) + len(sums)  # here


@gives(tfc.TraceError, "may already have been used up")
def an_iterator_is_stepped_twice(x, n):
    values = (value for value in x)
    return [next(values) for _ in range(n)]  # here


@gives(tfc.TraceError, "a bytearray's `append` cannot be compiled")
def a_bytearray_changes(x, n):
    data = bytearray()
    for _ in x:
        data.append(1)  # here
    return len(data)


@gives(tfc.RunError, "IndexError")
def a_list_is_empty(x, n):
    return [v for v in x if v > n][-1]  # here


@gives(tfc.RunError, "`found` has no value yet")
def a_variable_is_unbound(x, n):
    for v in x:
        if v > n:
            found = v
    return found  # here


@gives(tfc.RunError, "64 bits")
def an_int_overflows(x, n):
    for _ in range(70):
        n *= 2  # here
    return n


@pytest.mark.parametrize(("function", "error", "pattern"), CASES)
def test_the_error_names_the_line_and_the_cause(function, error, pattern):
    lines, first = inspect.getsourcelines(function)
    line = first + next(at for at, text in enumerate(lines) if "# here" in text)
    with pytest.raises(error, match=pattern) as caught:
        tfc.script(function, backend="llvm" if error is tfc.RunError else "numpy")(np.ones(4), 3)
    assert re.search(rf"test_refusals.py:{line}\b", str(caught.value).splitlines()[0])


def test_a_function_without_source_says_so():
    with pytest.raises(tfc.TraceError, match=r"needs the source of `<lambda>`.*in a file"):
        tfc.script(eval("lambda x: x"))(1.0)


def test_a_file_that_has_changed_is_not_taken_for_the_function(tmp_path):
    (file := tmp_path / "edited.py").write_text("def f(x):\n    return x + 1\n")
    function = runpy.run_path(str(file))["f"]
    file.write_text("def f(x):\n    return x - 1\n")
    with pytest.raises(tfc.TraceError, match="if the file has changed"):
        tfc.script(function)(1.0)


@pytest.mark.parametrize("function", [lambda x: 1 if x[0] else 2, lambda x: x.__setitem__(0, 1)])
def test_jit_points_to_script(function):
    with pytest.raises(tfc.TraceError, match=r"tfc\.script"):
        tfc.jit(function)(np.ones(2))
