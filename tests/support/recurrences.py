"""Generated loops in the shapes that the loop passes look for, and near misses that they must leave alone."""

from tfc.dialects import ad, lists, scf
from tfc.dialects import tensor as t
from tfc.dialects.core import as_size, f32, f64, i32, i64


def _layer(m, state, x, weights):
    """The next state. A few choices mix the rows of the batch, or depend on which row they are in."""
    (rows, width), dtype = state.shape, state.dtype
    joined, inputs, square = weights

    def spread(reduced, axis):
        return state - t.expand_dims(reduced, axis) / 8

    usual = [
        lambda: t.tanh(t.concat(x, state, axis=1) @ joined),
        lambda: t.tanh(x @ inputs + state @ square + m.like((width,), dtype)),
        lambda: state * t.sigmoid(t.tanh(x) @ inputs),
        lambda: t.contract(state, square, spec="bi,oi->bo") / 4,
        lambda: t.slice_axis(t.concat(state, t.sin(state), axis=1), 1, m.pick([0, width]), width),
        lambda: t.select(m.like((rows, 1), dtype) > 0, state, m.like(state.shape, dtype)),
        lambda: spread(t.reduce_sum(state, axes=[1]), 1),
        lambda: t.reshape(t.sin(t.reshape(state, shape=[rows * width])), shape=state.shape),
        lambda: scf.if_(m.like((), i32) > 0, lambda: [state @ square], lambda: [state])[0],
        lambda: state + t.gather(square, m.below(width, (rows,))),
    ]
    unusual = [
        lambda: spread(t.reduce_sum(state, axes=[0]), 0),
        lambda: t.reverse(state, [m.pick([0, 1])]),
        lambda: state + t.expand_dims(t.cast(t.arange(m.builder, rows), dtype=dtype), 1),
        lambda: state / t.cast(m.builder.size(rows + 1), dtype=dtype),
        lambda: t.reshape(t.transpose(state, axes=[1, 0]), shape=state.shape),
        lambda: t.contract(t.contract(state, state, spec="ai,bi->ab"), state, spec="ab,bi->ai") / 64,
    ]
    return m.pick(unusual if m.chance(0.1) else usual)()


def _counted(m, first, count, initial, body):
    """A loop over `count` indices from `first`, as a `for` or as a `while` that counts up or down."""
    builder, dtype, step = m.builder, m.pick([i64, i32]), m.pick([0, 0, 1, 1, 2, -1])
    start, trips = (t.cast(builder.size(size), dtype=dtype) for size in (first, count))
    if not step:
        return scf.for_(start, start + trips, initial, body)
    gate = m.like((), i64) > -5 if m.chance(0.2) else builder.constant(True)

    def goes_on(counter, *_):
        return (counter < trips * step if step > 0 else counter > -trips) & gate

    def trip(counter, *carries):
        return [counter + step, *body(start + (counter if step == 1 else counter // step), *carries)]

    return scf.while_(builder, [builder.constant(0, dtype), *initial], goes_on, trip)[1:]


def _run(m, recipe, xs, state, *weights):
    builder, axis = m.builder, m.pick([0, 0, 1])
    xs = t.transpose(xs, axes=[1, 0, 2]) if axis else xs
    count, first = xs.shape[axis], m.pick([0, 0, 0, 1])
    trips = count - first + m.pick([0] * 12 + [-1, -1, 1])
    is_backwards, is_listed, keeps_list = m.chance(0.3), m.chance(0.4) and not axis, m.chance(0.5)
    source = lists.unstack(xs) if is_listed else xs
    blank = t.zeros_like(state)
    history = lists.empty(builder, state.type, m.pick([0, count]))
    history = history if keeps_list else m.pick([t.broadcast(blank, shape=(count, *state.shape))] * 3 + [None])
    history = history or m.like((count, *state.shape), xs.dtype)

    def finish(index, state, history, total):
        at = count - 1 - as_size(index) if is_backwards else as_size(index)
        x, new = lists.get(source, index=at) if is_listed else t.row(xs, at, axis), state
        for _ in range(m.pick([1, 2, 3])):
            new = _layer(m, new, x, weights)
        if m.chance(0.15):
            earlier = t.maximum(builder.size(at - 1), 0)
            new += lists.get(history, blank, index=earlier) if keeps_list else t.row(history, earlier)
        kept = m.pick([new, new, state, new @ weights[2]])
        if keeps_list:
            history = lists.set_(history, kept, index=m.pick([at] * 4 + [lists.length(history)]))
        else:
            history = t.update_row(history, m.pick([at] * 6 + [0]), kept, combine=m.pick(["set", "set", "add"]))
        total = m.pick([total] * 5 + [total * 0.5]) + t.contract(x, new, spec="bi,bo->io")
        return [new, history, total]

    initial = [state, history, m.pick([weights[1], t.zeros_like(weights[1])])]
    last, history, total = _counted(m, first, trips, initial, m.body(recipe[:2], finish))
    results = [total, lists.stack(history, shape=(count, *state.shape)) if keeps_list else history, last]
    return m.rng.sample(results, m.pick([1, 2, 3, 3]))


def recurrence(m, recipe):
    dtype, count = m.pick([f32, f64]), m.pick([1, 2, 3, 4, m.symbols[0], m.symbols[0]])
    rows, inputs, width = (m.pick([*m.symbols[1:], 1, 2, 3, 5, 8, 17, 36]) for _ in range(3))
    # The last of these keeps the trips few.
    m.spaces += [(count, rows, inputs + width, width), (rows, rows, width), (count, 16_000)]
    shapes = [(count, rows, inputs), (rows, width), (inputs + width, width), (inputs, width), (width, width)]
    operands = [m.like(shape, dtype) for shape in shapes]
    if m.chance(0.5):
        return _run(m, recipe, *operands)
    chosen = m.rng.sample(range(len(operands)), m.pick([1, 2, 3]))

    def loss(*arguments):
        given = dict(zip(chosen, arguments))
        results = _run(m, recipe, *(given.get(position, operand) for position, operand in enumerate(operands)))
        return [sum(t.reduce_sum(t.sin(result), axes=range(result.rank)) for result in results)]

    return ad.grad([operands[position] for position in chosen], m.body([], loss), remat=m.chance(0.2))
