"""The thread pool.

A parallel call gives each worker a contiguous share of the indices. A worker takes its own one at a time, and then
what is left of the others'. The call waits for tasks and never for threads, so one that is asleep, descheduled or
was never started only costs its help. Taking an index is one atomic addition, and whoever gets one knows that the
call is still under way, so the task and its arguments are read afterwards and need no lock.
"""

from __future__ import annotations

from collections.abc import Callable

from tfc.backends.llvm.code import NULL, Int, Reg, literal, word
from tfc.backends.llvm.runtime.layout import MESSAGE_BYTES, Context, Status, Worker
from tfc.backends.llvm.runtime.routine import HOT, INLINE, Steps, i32, routine
from tfc.backends.llvm.runtime.system import system

SPIN_NANOSECONDS = 300_000
SPINS_PER_ROUND = 512
MAX_TASKS = 1 << 31
NO_FAILURE = MAX_TASKS


def worker_at(code: Steps, context: Reg, number: Int) -> Reg:
    return code.item(code.at(context, Context.WORKERS), Worker.SIZE, number)


def each_worker(code: Steps, context: Reg, visit: Callable[[Reg], object]) -> None:
    code.each(0, code.get(context, Context.THREADS), lambda number: visit(worker_at(code, context, number)))


@routine("i64")
def clock(code: Steps) -> Reg:
    return word(system(code).nanoseconds())


@routine("i64", "ptr", kind=INLINE)
def threads(code: Steps, worker: Reg) -> Reg:
    return code.get(worker, Worker.THREADS)


@routine("i32", "ptr", "ptr", "ptr", "i64", kind=HOT)
def parallel(code: Steps, worker: Reg, task: Reg, arguments: Reg, count: Reg) -> Reg:
    context, team = code.get(worker, Worker.CONTEXT), code.get(worker, Worker.THREADS)

    def run_here(index: Reg) -> None:
        status = code.call("i32", task, worker, arguments, index)
        with code.when(code.is_set(status)):
            code.put(worker, Worker.THREADS, team)
            code.leave(status)

    def deal(number: Reg, start: Reg) -> list[Reg]:
        other, end = worker_at(code, context, number), code.div_up(code.mul(code.add(number, 1), count), team)
        code.put(other, Worker.TASK, task)
        code.put(other, Worker.ARGUMENTS, arguments)
        code.publish(other, Worker.SHARE, code.add(code.mul(end, 1 << 32), start))
        return [word(end)]

    code.put(worker, Worker.THREADS, 1)
    unshareable = code.binary("or", code.compare("sle", count, 1), code.compare("sge", count, MAX_TASKS))
    with code.when(code.binary("or", code.compare("eq", team, 1), unshareable)):
        code.each(0, count, run_here)
        code.put(worker, Worker.THREADS, team)
        code.leave(i32(Status.OK))

    with code.when(code.is_zero(code.get(worker, Worker.POOL_CHECKED))):
        start_pool(code, context)
    code.publish(context, Context.PENDING, count)
    code.loop(0, team, deal, [word(0)])
    code.do("fence seq_cst")  # Either a worker on its way to sleep sees its share, or it is seen here.
    with code.when(code.is_set(code.observe(context, Context.ASLEEP))):
        wake(code, context)
    work(code, worker)
    join(code, context)
    code.put(worker, Worker.THREADS, team)
    code.leave_if(code.compare("eq", code.observe(context, Context.FIRST_FAILURE), NO_FAILURE), i32(Status.OK))
    return first_failure(code, context)


def _next_index(code: Steps, share: Reg) -> Reg:
    return code.binary("and", share, (1 << 32) - 1)


def _has_work(code: Steps, share: Reg) -> Reg:
    return code.compare("ult", _next_index(code, share), code.binary("lshr", share, 32))


@routine("void", "ptr", kind=HOT)
def work(code: Steps, worker: Reg) -> None:
    """Runs tasks until no share has any left."""
    context, own = code.get(worker, Worker.CONTEXT), code.get(worker, Worker.NUMBER)
    team = code.get(context, Context.THREADS)

    def run(owner: Reg, index: Reg) -> None:
        with code.when(code.compare("ult", index, code.observe(context, Context.FIRST_FAILURE))):
            status = code.call("i32", code.get(owner, Worker.TASK), worker, code.get(owner, Worker.ARGUMENTS), index)
            with code.when(code.is_set(status)):
                code.put(worker, Worker.FAILED_INDEX, index)
                code.put(worker, Worker.FAILED_STATUS, status)
                code.update("umin", context, Context.FIRST_FAILURE, index)

    def drain(distance: Reg) -> list[Reg]:
        number = code.binary("add", own, distance)
        owner = worker_at(code, context, code.intrinsic("umin", number, code.binary("sub", number, team)))

        def take(done: Reg) -> list[Reg]:
            share = code.update("add", owner, Worker.SHARE, 1)
            taken = _has_work(code, share)
            with code.when(taken):
                run(owner, _next_index(code, share))
            return [code.binary("add", done, code.convert("zext", taken, "i64"))]

        (done,) = code.repeat([word(0)], lambda _: _has_work(code, code.observe(owner, Worker.SHARE)), take)
        with code.when(code.is_set(done)):
            code.update("sub", context, Context.PENDING, done)
        # Reporting may end the call and let the next begin, in which this worker's own share comes first again.
        return [code.select(code.is_set(done), word(0), code.binary("add", distance, 1))]

    code.repeat([word(0)], lambda distance: code.compare("ult", distance, team), drain)


def _spin(code: Steps, look: Callable[[], None], between_rounds: Callable[[], None] = lambda: None) -> None:
    """Repeats `look`, which leaves the routine once the wait is over, for about `SPIN_NANOSECONDS`."""

    def glance(_: Reg) -> None:
        look()
        if code.unit.target.architecture == "x86_64":
            code.external("void", "llvm.x86.sse2.pause")
        else:
            code.external("void", "llvm.aarch64.hint", i32(1))

    def one_round(_: Reg, deadline: Reg) -> list[Reg]:
        code.each(0, SPINS_PER_ROUND, glance)
        between_rounds()
        now = clock(code)  # Short waits end before the clock is first read.
        deadline = code.select(code.is_zero(deadline), code.binary("add", now, SPIN_NANOSECONDS), deadline)
        return [code.compare("slt", now, deadline), deadline]

    code.repeat([literal("i1", 1), word(0)], lambda in_time, _: in_time, one_round)


@routine("void", "ptr")
def join(code: Steps, context: Reg) -> None:
    def look() -> None:
        code.leave_if(code.is_zero(code.observe(context, Context.PENDING)))

    def give_way() -> None:
        system(code).yield_thread()
        look()

    _spin(code, look)
    code.forever(give_way)


@routine("void", "ptr")
def idle(code: Steps, worker: Reg) -> None:
    """Returns when there may be something to do."""
    context, host = code.get(worker, Worker.CONTEXT), system(code)
    mutex = code.at(context, Context.MUTEX)

    def is_wanted() -> Reg:
        closing = code.is_set(code.observe(context, Context.CLOSING))
        return code.binary("or", _has_work(code, code.observe(worker, Worker.SHARE)), closing)

    _spin(code, lambda: code.leave_if(is_wanted()), host.yield_thread)
    host.lock(mutex)
    code.update("xchg", context, Context.ASLEEP, 1)
    with code.when(code.is_zero(is_wanted())):
        host.wait(mutex, code.at(context, Context.CONDITION))
    host.unlock(mutex)


@routine("void", "ptr")
def wake(code: Steps, context: Reg) -> None:
    host, mutex = system(code), code.at(context, Context.MUTEX)
    host.lock(mutex)
    code.publish(context, Context.ASLEEP, 0)
    host.unlock(mutex)
    host.wake_all(code.at(context, Context.CONDITION))


@routine("ptr", "ptr")
def serve(code: Steps, worker: Reg) -> Reg:
    """A thread's whole life."""

    def turn() -> None:
        code.leave_if(code.is_set(code.observe(code.get(worker, Worker.CONTEXT), Context.CLOSING)), NULL)
        work(code, worker)
        idle(code, worker)

    code.forever(turn)
    return NULL


@routine("i32", "ptr")
def first_failure(code: Steps, context: Reg) -> Reg:
    """Hands the caller the status and message of the lowest index that failed."""
    caller, index = worker_at(code, context, 0), code.update("xchg", context, Context.FIRST_FAILURE, NO_FAILURE)

    def visit(worker: Reg) -> None:
        with code.when(code.compare("eq", code.get(worker, Worker.FAILED_INDEX), index)):
            code.copy(code.at(caller, Worker.MESSAGE), code.at(worker, Worker.MESSAGE), MESSAGE_BYTES)
            code.put(caller, Worker.FAILED_STATUS, code.get(worker, Worker.FAILED_STATUS))
        code.put(worker, Worker.FAILED_INDEX, NO_FAILURE)

    each_worker(code, context, visit)
    return code.get(caller, Worker.FAILED_STATUS)


@routine("void", "ptr")
def start_pool(code: Steps, context: Reg) -> None:
    """Starts the threads, unless this process has them: a child of `fork` inherits none."""
    host = system(code)
    process = word(host.process())
    code.put(worker_at(code, context, 0), Worker.POOL_CHECKED, 1)
    code.leave_if(code.compare("eq", code.get(context, Context.PROCESS), process))
    code.put(context, Context.PROCESS, process)
    code.put(context, Context.STARTED, 0)
    host.create_lock(code.at(context, Context.MUTEX), code.at(context, Context.CONDITION))

    def start(number: Reg) -> None:
        worker = worker_at(code, context, number)
        code.leave_if(code.is_zero(host.start_thread(code.at(worker, Worker.HANDLE), serve.define(code.unit), worker)))
        code.put(context, Context.STARTED, number)

    code.each(1, code.get(context, Context.THREADS), start)


def stop_pool(code: Steps, context: Reg) -> None:
    host = system(code)
    with code.when(code.compare("eq", code.get(context, Context.PROCESS), word(host.process()))):
        code.publish(context, Context.CLOSING, 1)
        wake(code, context)
        end = code.add(code.get(context, Context.STARTED), 1)
        code.each(1, end, lambda number: host.join_thread(code.get(worker_at(code, context, number), Worker.HANDLE)))
        host.destroy_lock(code.at(context, Context.MUTEX), code.at(context, Context.CONDITION))
