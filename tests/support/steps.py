"""The steps of a generated program. Each takes the `Maker`, builds a few ops, and gives the new values."""

from support.recurrences import recurrence

from tfc.dialects import ad, batch, lists, scf
from tfc.dialects import tensor as t
from tfc.dialects.core import UNKNOWN, DType, ListType, TensorType, as_size, bool_, i8, i32, i64, product, u8, u32

GENERIC = [op for op in vars(t).values() if isinstance(op, t.Elementwise) and op.partials and not op.attributes]
GENERIC = [op for op in GENERIC if op.kinds != "c"]
COMMON = [t.add, t.sub, t.mul, t.maximum, t.neg, t.tanh, t.sigmoid]


def elementwise(m):
    op = m.pick(COMMON if m.chance(0.6) else GENERIC)
    x = m.tensor(op.kinds)
    if len(op.partials) == 1:
        return op(x)
    shape = x.shape if m.chance(0.6) else [m.pick([size, 1]) for size in x.shape[m.rng.randint(0, x.rank) :]]
    operands = [x, m.like(shape, x.dtype)]
    if m.chance(0.15):
        operands[1] = m.builder.constant(m.pick([0, 1, 1, 2, 3]), x.dtype)
    m.rng.shuffle(operands)
    if op.guard and x.dtype.is_integer and m.chance(0.95):
        operands[1] = t.maximum(operands[1], 1)
    return op(*operands)


def outer(m):
    x, y = m.tensor("fiu"), m.tensor()
    if m.fits(x.shape + y.shape):
        return t.reshape(x, shape=x.shape + (1,) * y.rank) * t.cast(y, dtype=x.dtype)
    return None


def select(m):
    x = m.tensor()
    return t.select(m.like(x.shape, x.dtype) > m.like(x.shape[1:], x.dtype), x, m.like(m.pick([(), x.shape]), x.dtype))


def cast(m):
    return t.cast(m.tensor(), dtype=m.pick([m.dtype, m.pick(DType)]))


def _axes(m, x):
    return m.rng.sample(range(x.rank), m.rng.randint(1, x.rank))


def reduce(m):
    op = m.pick([t.reduce_sum] * 4 + [t.reduce_max, t.reduce_max, t.reduce_min, t.reduce_prod])
    x = m.tensor("fiu" if op.combine in ("add", "mul") else "fiub", rank=1)
    axes = _axes(m, x)
    reduced = op(x, axes=axes)
    return t.expand_dims(reduced, *axes) - x if x.dtype is not bool_ and m.chance(0.3) else reduced


def contract(m):
    x = m.tensor("fiu", rank=1)
    sizes = dict(zip("abcdef", x.shape))
    left, shared = list(sizes), [label for label in sizes if m.chance(0.5)] or [m.pick(sizes)]
    own = dict(zip("yz", m.shape(m.pick([0, 1, 1, 1, 2]))))
    right = [*shared, *own]
    kept = [*(label for label in left if label not in shared or m.chance(0.2)), *own]
    for labels in (right, kept):
        if m.chance(0.4):
            m.rng.shuffle(labels)
    sizes |= own
    if not m.fits([*sizes.values()][m.chance(0.5) :]):
        return None
    m.spaces.append(tuple(sizes.values()))
    sides = [("".join(left), x), ("".join(right), m.like([sizes[label] for label in right], x.dtype))]
    (first, x), (second, y) = sides[:: m.pick([1, 1, -1])]
    return t.contract(x, y, spec=f"{first},{second}->{''.join(kept)}")


def matmul(m):
    x = m.tensor("fiu", rank=1)
    width = m.pick([x.shape[-1], *m.shape(1)])
    if not m.fits((x.shape[-1], width)) or not m.fits((*x.shape[:-1], width)):
        return None
    m.spaces.append((*x.shape, width))
    y = x @ m.like((x.shape[-1], width), x.dtype)
    return m.like(y.shape[m.pick([0, -1]) :], x.dtype) + y if m.chance(0.5) else y


def transpose(m):
    x = m.tensor(rank=2)
    return t.transpose(x, axes=m.rng.sample(range(x.rank), x.rank))


def reshape(m):
    x = m.tensor()
    sizes = list(x.shape)
    if sizes and isinstance(sizes[-1], int) and sizes[-1] % 2 == 0:
        sizes[-1:] = [sizes[-1] // 2, 2]
    if m.chance(0.3):
        m.rng.shuffle(sizes)
    start = m.rng.randint(0, len(sizes))
    stop = m.rng.randint(start, len(sizes))
    return t.reshape(x, shape=[*sizes[:start], product(sizes[start:stop]), *sizes[stop:]])


def broadcast(m):
    x = m.tensor()
    shape = [*m.shape(m.pick([0, 1])), *(m.pick(m.sizes) if size == 1 else size for size in x.shape)]
    if x.rank and m.chance(0.3):  # A size that is 1 only at run time.
        x = t.slice_axis(x, 0, 0, t.minimum(m.builder.size(x.shape[0]), m.builder.size(m.pick([1, x.shape[0]]))))
    return t.broadcast(x, shape=shape) if m.fits(shape) else None


def _span(m, size):
    """A start, a count and a step that lie within an axis."""
    if m.chance(0.45) or size == 0:
        return m.pick([(0, size, 1)] * 4 + [(size - 1, size, -1)])
    step = m.pick([1, 1, 1, 2, 3])
    if isinstance(size, int) and m.chance(0.7):
        start = m.rng.randrange(size)
        count = m.rng.randint(1, (size - start + step - 1) // step)
    else:
        start = as_size(m.below(size))
        count = as_size(m.builder.size(size - start + step - 1) // step)
    return (size - 1 - start, count, -step) if m.chance(0.15) else (start, count, step)


def slice_(m):
    x = m.tensor(rank=1)
    starts, sizes, steps = zip(*(_span(m, size) for size in x.shape))
    return t.slice(x, starts=starts, sizes=sizes, steps=steps)


def row(m):
    x = m.tensor(rank=1)
    axis = m.pick([0, *range(x.rank)])
    return t.row(x, m.below(x.shape[axis]), axis)


def _combine(m, x):
    return m.pick(["set", "set", "max", "min"] + ["add", "add", "add", "mul"] * (x.dtype is not bool_))


def update(m, x=None):
    x = x or m.tensor(rank=1)
    starts, sizes, steps = zip(*(_span(m, size) for size in x.shape))
    part = t.slice(x, starts=[0] * x.rank, sizes=sizes) if m.chance(0.3) else m.like(sizes, x.dtype)
    return t.update(x, part, starts=starts, steps=steps, combine=_combine(m, x))


def update_row(m, x=None):
    x = x or m.tensor(rank=1)
    part = t.row(x, m.below(x.shape[0])) if m.chance(0.3) else m.like(x.shape[1:], x.dtype)
    return t.update_row(x, m.below(x.shape[0]), part, combine=_combine(m, x))


def _replaced(shape, axis, sizes):
    return (*shape[:axis], *sizes, *shape[axis + 1 :])


def concat(m):
    x = m.tensor(rank=1)
    axis = m.rng.randrange(x.rank)
    shapes = [_replaced(x.shape, axis, [m.pick([x.shape[axis], 0, 1, *m.sizes])]) for _ in range(m.pick([1, 1, 2]))]
    parts = [x, *(m.like(shape, x.dtype) for shape in shapes if m.fits(shape))]
    return t.concat(*m.rng.sample(parts, len(parts)), axis=axis)


def pad(m):
    x = m.tensor(rank=1)
    return t.pad(x, [(m.pick([0, 0, 1, 2]), m.pick([0, 0, 1])) for _ in x.shape], m.like((), x.dtype))


def gather_or_scatter(m):
    x = m.tensor(rank=1)
    axis = m.rng.randrange(x.rank)
    paired, own = m.rng.randint(0, axis), m.shape(m.pick([0, 1, 1, 2]))
    if not m.fits(shape := _replaced(x.shape, axis, own)) or not m.fits(x.shape[:paired] + own):
        return None
    m.spaces.append(shape)
    indices = m.below(x.shape[axis], x.shape[:paired] + own, m.pick([i32, i32, i64, i64, u8, u32]))
    if m.chance(0.5):
        return t.gather(x, indices, axis=axis, batch=paired)
    return t.scatter(x, m.like(shape, x.dtype), indices, axis=axis, batch=paired, combine=_combine(m, x))


def windows(m):
    x = m.tensor("fiu", rank=1)
    axes = sorted(_axes(m, x)[:2])
    sizes, steps, dilations = ([m.pick(choices) for _ in axes] for choices in ([1, 2, 3, 3], [1, 1, 2], [1, 1, 1, 2]))
    rooms = [m.builder.size(x.shape[axis] - (size - 1) * gap - 1) for axis, size, gap in zip(axes, sizes, dilations)]
    counts = [t.maximum(room // step + 1, 0) for room, step in zip(rooms, steps)]
    attrs = {"axes": axes, "counts": counts, "sizes": sizes, "steps": steps, "dilations": dilations}
    if not m.fits((*x.shape, *sizes)):
        return None
    seen = t.window(x, **attrs)
    if m.chance(0.4):
        return t.unwindow(x, m.pick([seen * seen, m.like(seen.shape, x.dtype)]), **attrs)
    return m.pick([t.reduce_max, t.reduce_sum])(seen, axes=range(x.rank, seen.rank)) if m.chance(0.4) else seen


def iota(m):
    return t.cast(t.arange(m.builder, m.pick(m.sizes)), dtype=m.dtype)


def assertion(m):
    if m.chance(0.3):
        number = m.like((), i64)
        t.assert_(t.ne(number, 3), "found {}", number)


def _element(m, source):
    element = source.type.element
    if isinstance(element, ListType):
        found = m.recent(lambda value: value.type == element)
        return found or lists.empty(m.builder, element.element)
    return m.like([m.pick([1, 2, 3]) if size == UNKNOWN else size for size in element.shape], element.dtype)


def new_list(m):
    x = m.recent(lambda value: value.is_list and m.chance(0.2)) or m.tensor()
    if x.rank and not x.is_list and m.chance(0.4):
        return lists.unstack(x)
    type = x.type.with_shape((UNKNOWN, *x.shape[1:])) if x.rank and not x.is_list and m.chance(0.2) else x.type
    return lists.push(lists.empty(m.builder, type, m.pick([0, 0, 2])), x)


def change_list(m, source=None):
    source = source or m.recent(lambda value: value.is_list) or new_list(m)
    if m.chance(0.15):
        return lists.resize(source, length=m.below(12))
    element = _element(m, source)
    return lists.push(source, element) if m.chance(0.5) else lists.set_(source, element, index=m.below(10))


def read_list(m):
    source = m.recent(lambda value: value.is_list) or new_list(m)
    element, index = source.type.element, m.below(as_size(lists.length(source)) + 1)
    if isinstance(element, TensorType) and UNKNOWN not in element.shape and m.chance(0.4):
        return lists.stack(source, shape=[m.pick([3, lists.length(source)]), *element.shape])
    if m.chance(0.15):
        return [lists.has(source, index=index), lists.length(source), lists.get(source, index=lists.length(source) - 1)]
    return lists.get(source, _element(m, source), index=index)


def _successor(m, old):
    """A value that can stand where `old` did, in a loop's next trip or another branch."""
    if old.is_list:
        return change_list(m, m.recent(lambda value: value.type == old.type) or old)
    if old.rank and m.chance(0.3):
        return m.pick([update, update_row])(m, old)
    if old.rank and m.chance(0.1):
        return t.concat(old, m.like((1, *old.shape[1:]), old.dtype), axis=0)
    new, latest = m.like(old.shape, old.dtype), m.tensor()
    if old.dtype is bool_ or m.chance(0.3):
        return new
    if latest.shape != old.shape:
        latest = t.reduce_max(latest, axes=range(latest.rank))
    return m.pick([old, new]) + t.cast(latest, dtype=old.dtype)


def _carries(m):
    return [m.recent(lambda value: True) for _ in range(m.rng.randint(1, 3))] + [new_list(m)] * m.chance(0.3)


def _trips(m):
    return t.minimum(m.builder.size(m.pick([*m.symbols, 0, 1, 3, 4])), 4)


def for_loop(m, recipe):
    dtype = m.pick([i64, i64, i32, i8])
    start, stop = m.builder.constant(m.pick([0, 0, 0, 1, -1]), dtype), t.cast(_trips(m), dtype=dtype)
    return scf.for_(start, stop, _carries(m), m.body(recipe, lambda _, *old: [_successor(m, each) for each in old]))


def _is_positive(x):
    x = lists.length(x) if x.is_list else x
    return t.reduce_max(t.cast(x, dtype=i32), axes=range(x.rank)) > 0


def while_loop(m, recipe):
    limit, watches = _trips(m), m.chance(0.5)

    def goes_on(count, first, *others):
        return (count < limit) & _is_positive(first) if watches else count < limit

    body = m.body(recipe, lambda count, *old: [count + 1, *(_successor(m, each) for each in old)])
    return scf.while_(m.builder, [m.builder.size(0), *_carries(m)], goes_on, body)


def branch(m, recipe):
    old = _carries(m)

    def arm(part):
        return m.body(part, lambda: [each if m.chance(0.3) else _successor(m, each) for each in old])

    if m.chance(0.7):
        return scf.if_(m.like((), i32) > 0, arm(recipe), arm(recipe[1:2]))
    return scf.case(m.like((), m.pick([i32, i64, u8])), [arm(recipe[skipped:]) for skipped in range(m.pick([1, 2, 3]))])


def gradient(m, recipe):
    arguments = [m.tensor("f") for _ in range(m.pick([1, 1, 2]))]
    return ad.grad(arguments, m.body(recipe, lambda *_: [t.sin(m.tensor("f"))]), remat=m.chance(0.2))


def tangent(m, recipe):
    arguments = [m.tensor("f") for _ in range(m.pick([1, 1, 2]))]
    tangents = [m.like(x.shape, x.dtype) for x in arguments]
    return ad.jvp(arguments, tangents, m.body(recipe, lambda *_: [t.sin(m.tensor("f")), m.tensor()]))


def lanes(m, recipe):
    """Integers that differ by lane make the lanes take different branches, trips, indices and sizes."""
    count = m.pick([1, 2, 3, 3, 17, as_size(_trips(m))])
    rows = [m.tensor().type, TensorType(m.dtype, m.shape(m.pick([0, 1]))[:1]), TensorType(i64)]
    stacks = [m.like((count, *row.shape), row.dtype) for row in rows if m.fits((count, *row.shape))]

    def results(*_):
        x = m.tensor()
        is_even = UNKNOWN not in scf.seen_outside(x.type, m.builder.region).shape and m.fits((count, *x.shape))
        return [x if is_even else t.reduce_max(x, axes=range(x.rank))]

    return batch.vmap(m.builder, count, stacks, m.body(recipe, results))


PLAIN = [
    *[elementwise] * 8,
    *[reduce, reduce, contract, gather_or_scatter] * 2,
    *[matmul, transpose, reshape, slice_, update, concat, windows, read_list] * 2,
    *[outer, select, cast, broadcast, row, update_row, pad, iota, assertion, new_list, change_list],
]
NESTING = [
    for_loop,
    for_loop,
    recurrence,
    recurrence,
    while_loop,
    branch,
    branch,
    gradient,
    gradient,
    tangent,
    lanes,
    lanes,
]
