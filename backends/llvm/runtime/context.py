"""The routines that callers see: a context's life, a checked call, and access to variables."""

from __future__ import annotations

from tfc.backends.llvm.code import NULL, Int, Reg, literal, word
from tfc.backends.llvm.runtime import arena, blocks, heap, journal, pool
from tfc.backends.llvm.runtime.cpu import cpu_fits, default_float_mode
from tfc.backends.llvm.runtime.failures import refuse_if
from tfc.backends.llvm.runtime.layout import (
    C_RANK,
    LINE,
    MAX_THREADS,
    WORD,
    Axis,
    Block,
    Context,
    Program,
    Record,
    Slot,
    Status,
    Tensor,
    Worker,
)
from tfc.backends.llvm.runtime.routine import Routine, Steps, i32, routine
from tfc.backends.llvm.runtime.system import system
from tfc.dialects.core.types import MAX_ELEMENTS

PROGRAM = Reg("ptr", "@rt.program")
OK = i32(Status.OK)


class Parts:
    """The parts of a context. Its slots are numbered: the arguments, then the variables, then the results."""

    def __init__(self, code: Steps, context: Reg) -> None:
        self.code = code
        self.context = context
        self.caller = pool.worker_at(code, context, 0)
        self.inputs = code.get(context, Context.INPUTS)

    @property
    def first_variable(self) -> Int:
        return self.code.get(PROGRAM, Program.ARGUMENTS)

    @property
    def first_result(self) -> Int:
        return self.code.add(self.first_variable, self.code.get(PROGRAM, Program.VARIABLES))

    @property
    def first_cached(self) -> Int:
        return self.code.sub(self.first_result, self.code.get(PROGRAM, Program.CACHED))

    @property
    def end(self) -> Int:
        return self.code.add(self.first_result, self.code.get(PROGRAM, Program.RESULTS))

    def slot(self, number: Int) -> Reg:
        return self.code.item(self.code.get(PROGRAM, Program.SLOTS), Slot.SIZE, number)

    def record(self, number: Int) -> Reg:
        return self.code.item(self.inputs, Record.SIZE, number)

    def output(self, index: Int) -> Reg:
        return self.code.item(self.code.get(self.context, Context.OUTPUTS), Record.SIZE, index)


@routine("ptr", "i32")
def create(code: Steps, requested: Reg) -> Reg:
    (wanted,) = code.choose(
        code.compare("sgt", requested, 0),
        lambda: [code.convert("sext", requested, "i64")],
        lambda: [word(system(code).cores())],
    )
    team = code.min(code.max(wanted, 1), MAX_THREADS)
    output_count = code.add(code.get(PROGRAM, Program.VARIABLES), code.get(PROGRAM, Program.RESULTS))
    input_count = code.add(code.get(PROGRAM, Program.ARGUMENTS), output_count)
    records = code.add(Context.WORKERS.offset, code.mul(team, Worker.SIZE))
    size = code.add(records, code.mul(code.add(input_count, output_count), Record.SIZE))
    allocation = code.external("ptr", "calloc", 1, code.add(size, LINE))
    code.leave_if(code.is_zero(allocation), NULL)

    context = code.offset(allocation, "i8", code.binary("and", word(code.sub(0, code.address(allocation))), LINE - 1))
    code.put(context, Context.ALLOCATION, allocation)
    code.put(context, Context.THREADS, team)
    code.put(context, Context.STAMP, -1)
    code.put(context, Context.CPU_FITS, cpu_fits(code))
    code.put(context, Context.FIRST_FAILURE, pool.NO_FAILURE)
    code.put(context, Context.INPUTS, code.offset(context, "i8", records))
    parts = Parts(code, context)
    code.put(context, Context.OUTPUTS, parts.record(input_count))

    def prepare_worker(number: Reg) -> None:
        worker = pool.worker_at(code, context, number)
        code.put(worker, Worker.CONTEXT, context)
        code.put(worker, Worker.NUMBER, number)
        code.put(worker, Worker.THREADS, code.select(code.is_zero(number), word(team), 1))
        code.put(worker, Worker.FAILED_INDEX, pool.NO_FAILURE)

    def prepare_variable(number: Reg) -> None:
        """Until it is written, a variable is the read-only tensor in the object."""
        slot = parts.slot(number)
        size = code.mul(code.add(code.get(slot, Slot.RANK), 1), WORD)
        code.copy(code.at(parts.record(number), Record.DATA), code.get(slot, Slot.INITIAL), size)

    code.each(0, team, prepare_worker)
    code.each(parts.first_variable, parts.first_cached, prepare_variable)
    return context


@routine("void", "ptr")
def destroy(code: Steps, context: Reg) -> None:
    code.leave_if(code.is_zero(context))
    if pool.parallel.name in code.unit.definitions:
        pool.stop_pool(code, context)

    def discard_all(worker: Reg) -> None:
        blocks.each_block(code, code.get(worker, Worker.BLOCKS), lambda block: blocks.discard(code, block))

    pool.each_worker(code, context, discard_all)
    arena.clear_arena(code, context)
    code.external("void", "free", code.get(context, Context.ALLOCATION))


@routine("ptr", "ptr")
def error(code: Steps, context: Reg) -> Reg:
    code.leave_if(code.is_zero(context), code.unit.string("the context is a null pointer"))
    return code.at(pool.worker_at(code, context, 0), Worker.MESSAGE)


def _enter(code: Steps, context: Reg) -> Parts:
    code.leave_if(code.is_zero(context), i32(Status.BAD_ARGUMENT))
    parts = Parts(code, context)
    code.put(parts.caller, Worker.MESSAGE, literal("i8", 0))
    return parts


def _refuse_null(parts: Parts, number: Int, is_null: Reg) -> None:
    message = parts.code.get(parts.slot(number), Slot.NULL_MESSAGE)
    refuse_if(parts.code, is_null, parts.caller, Status.BAD_ARGUMENT, message)


def _propagate(code: Steps, status: Reg) -> None:
    code.leave_if(code.is_set(status), status)


@routine("i32", "ptr", "ptr")
def call(code: Steps, context: Reg, tensors: Reg) -> Reg:
    """Runs the program. `tensors` has a pointer to each argument, and then to each result."""
    parts, cpu = _enter(code, context), code.unit.target.instructions
    arguments, variables, results = (
        code.get(PROGRAM, count) for count in (Program.ARGUMENTS, Program.VARIABLES, Program.RESULTS)
    )

    def tensor(index: Int) -> Reg:
        return code.load("ptr", code.offset(tensors, "ptr", index))

    def take_argument(number: Reg) -> None:
        _propagate(code, check(code, context, number, tensor(number), code.stack("i64")))
        code.put(parts.record(number), Record.DATA, code.get(tensor(number), Tensor.DATA))

    def check_result(index: Reg) -> None:
        _refuse_null(parts, code.add(parts.first_result, index), code.is_zero(tensor(code.add(arguments, index))))

    def give_result(index: Reg) -> None:
        number, output = code.add(parts.first_result, index), parts.output(index)
        replace(code, context, number, code.get(output, Record.OWNER), code.get(output, Record.DATA))
        describe(code, parts.slot(number), output, tensor(code.add(arguments, index)))

    def commit_variable(index: Reg) -> None:
        output = parts.output(code.add(results, index))
        owner = code.get(output, Record.OWNER)
        with code.when(code.is_set(owner)):
            replace(code, context, code.add(arguments, index), owner, code.get(output, Record.DATA))

    lacking = f"this CPU lacks instructions of {cpu}, which the program is compiled for; choose an older --cpu"
    refuse_if(code, code.is_zero(code.get(context, Context.CPU_FITS)), parts.caller, Status.UNSUPPORTED_CPU, lacking)
    code.each(0, arguments, take_argument)
    code.each(0, results, check_result)
    code.put(parts.caller, Worker.POOL_CHECKED, 0)
    heap.age(code, context)
    with default_float_mode(code):
        status = code.call("i32", code.get(PROGRAM, Program.BODY), parts.caller, parts.inputs, parts.output(0))
    (status,) = code.choose(code.is_set(status), lambda: [status], lambda: [keep_outputs(code, context)])
    with code.when(code.is_set(status)):
        _settle_journal(parts, journal.undo)
        _reclaim(code, parts)
        code.leave(status)
    _settle_journal(parts, journal.forget)
    code.each(0, results, give_result)
    code.each(0, variables, commit_variable)
    heap.settle(code, parts.caller)
    return OK


@routine("i32", "ptr")
def keep_outputs(code: Steps, context: Reg) -> Reg:
    """Moves the results and the variables' new values out of the arena."""
    parts = Parts(code, context)

    def keep(index: Reg) -> None:
        output = parts.output(index)
        owner = code.get(output, Record.OWNER)
        with code.when(code.is_set(owner)):
            lasting = heap.make_lasting(code, parts.caller, owner)
            refuse_if(code, code.is_zero(lasting), parts.caller, Status.OUT_OF_MEMORY, "out of memory")
            start = code.sub(code.address(code.get(output, Record.DATA)), code.address(owner))
            code.put(output, Record.OWNER, lasting)
            code.put(output, Record.DATA, code.offset(lasting, "i8", start))

    code.each(0, code.sub(parts.end, parts.first_variable), keep)
    return OK


def _settle_journal(parts: Parts, settle: Routine) -> None:
    if journal.remember.name in parts.code.unit.definitions:
        settle(parts.code, parts.caller)


def _reclaim(code: Steps, parts: Parts) -> None:
    """Generated code that fails releases nothing, so all is freed but the variables and the last results."""

    def spare(number: Reg) -> None:
        owner = code.get(parts.record(number), Record.OWNER)
        with code.when(code.is_set(owner)):
            heap.spare(code, owner)

    code.each(parts.first_variable, parts.end, spare)
    heap.sweep(code, parts.context)


@routine("i32", "ptr", "i64", "ptr", "ptr")
def check(code: Steps, context: Reg, number: Reg, tensor: Reg, size_out: Reg) -> Reg:
    """Holds a tensor against its slot. Stores its sizes in the slot's record, and its bytes in `size_out`."""
    parts = Parts(code, context)
    slot, caller = parts.slot(number), parts.caller

    def check_axis(index: Reg, span: Reg, count: Reg) -> list[Reg]:
        axis = code.item(code.get(slot, Slot.AXES), Axis.SIZE, index)
        found = code.load("i64", code.offset(code.at(tensor, Tensor.SHAPE), "i64", index))
        fixed = code.get(axis, Axis.NUMBER)
        is_fixed = code.compare("sge", fixed, 0)
        place = code.offset(code.at(parts.record(number), Record.SHAPE), "i64", index)
        code.store(code.select(is_fixed, fixed, found), place)
        wanted = code.load("i64", code.offset(parts.inputs, "i8", code.get(axis, Axis.SOURCE)))
        differs = code.compare("ne", found, wanted)
        refuse_if(code, differs, caller, Status.BAD_ARGUMENT, code.get(axis, Axis.MESSAGE), found, wanted)
        excessive = code.compare("ugt", found, word(code.div(MAX_ELEMENTS, span)))
        refuse_if(code, excessive, caller, Status.BAD_ARGUMENT, code.get(slot, Slot.RANGE_MESSAGE), found, index)
        return [word(code.mul(span, code.max(found, 1))), word(code.mul(count, found))]

    _refuse_null(parts, number, code.is_zero(tensor))
    _, count = code.loop(0, code.get(slot, Slot.RANK), check_axis, [word(1), word(1)])
    _refuse_null(parts, number, code.binary("and", code.is_zero(code.get(tensor, Tensor.DATA)), code.is_set(count)))
    code.store(code.mul(count, code.get(slot, Slot.ELEMENT_BYTES)), size_out)
    return OK


@routine("void", "ptr", "i64", "ptr", "ptr")
def replace(code: Steps, context: Reg, number: Reg, owner: Reg, data: Reg) -> None:
    """Gives a variable or a result new data, and frees what it had."""
    parts = Parts(code, context)
    record = parts.record(number)
    previous = code.get(record, Record.OWNER)
    code.put(record, Record.OWNER, owner)
    code.put(record, Record.DATA, data)
    with code.when(code.is_set(previous)):
        heap.supersede(code, parts.caller, previous, owner)


@routine("void", "ptr", "ptr", "ptr")
def describe(code: Steps, slot: Reg, record: Reg, tensor: Reg) -> None:
    code.clear(code.at(tensor, Tensor.SHAPE), WORD * C_RANK)
    code.copy(tensor, code.at(record, Record.DATA), code.mul(code.add(code.get(slot, Slot.RANK), 1), WORD))


def _find_variable(code: Steps, parts: Parts, name: Reg, end: Int) -> Reg:
    def differs(number: Reg) -> Reg:
        missing = code.compare("eq", number, word(end))
        refuse_if(code, missing, parts.caller, Status.BAD_ARGUMENT, "no variable has that name; the header lists them")
        return code.is_set(code.external("i32", "strcmp", name, code.get(parts.slot(number), Slot.NAME)))

    refuse_if(code, code.is_zero(name), parts.caller, Status.BAD_ARGUMENT, "the variable's name is a null pointer")
    return code.repeat([word(parts.first_variable)], differs, lambda number: [code.binary("add", number, 1)])[0]


@routine("i32", "ptr", "ptr", "ptr")
def get_variable(code: Steps, context: Reg, name: Reg, tensor: Reg) -> Reg:
    parts = _enter(code, context)
    number = _find_variable(code, parts, name, parts.first_result)
    _refuse_null(parts, number, code.is_zero(tensor))
    _settle_journal(parts, journal.undo)  # The child of a `fork` may have been left in the middle of a call.
    describe(code, parts.slot(number), parts.record(number), tensor)
    return OK


@routine("i32", "ptr", "ptr", "ptr")
def set_variable(code: Steps, context: Reg, name: Reg, tensor: Reg) -> Reg:
    parts = _enter(code, context)
    number, size = _find_variable(code, parts, name, parts.first_cached), code.stack("i64")
    _propagate(code, check(code, context, number, tensor, size))
    block = heap.allocate(code, parts.caller, code.load("i64", size))
    (block,) = code.choose(code.is_set(block), lambda: [heap.make_lasting(code, parts.caller, block)], lambda: [NULL])
    refuse_if(code, code.is_zero(block), parts.caller, Status.OUT_OF_MEMORY, "out of memory")
    data = code.offset(block, "i8", Block.SIZE)
    code.copy(data, code.get(tensor, Tensor.DATA), code.load("i64", size))
    replace(code, context, number, block, data)
    with code.when(code.is_set(code.get(parts.slot(number), Slot.IS_WEIGHT))):
        forget_cached(code, context)
    return OK


@routine("void", "ptr")
def forget_cached(code: Steps, context: Reg) -> None:
    parts = Parts(code, context)

    def forget(number: Reg) -> None:
        owner = code.get(parts.record(number), Record.OWNER)
        with code.when(code.is_set(owner)):
            heap.free(code, parts.caller, owner)
        code.clear(parts.record(number), Record.SHAPE.offset)

    code.each(parts.first_cached, parts.first_result, forget)


@routine("i32", "ptr", "ptr", "ptr")
def share_variable(code: Steps, context: Reg, name: Reg, tensor: Reg) -> Reg:
    """For a variable that nothing writes or sets: the caller keeps the data, which many contexts may read.

    Cached values can be shared too, all together and after the variables that they come from.
    """
    parts = _enter(code, context)
    number = _find_variable(code, parts, name, parts.first_result)
    _propagate(code, check(code, context, number, tensor, code.stack("i64")))
    with code.when(code.compare("slt", number, word(parts.first_cached))):
        forget_cached(code, context)
    code.put(parts.record(number), Record.DATA, code.get(tensor, Tensor.DATA))
    return OK


@routine("ptr", "ptr", "i64")
def lend(code: Steps, context: Reg, result: Reg) -> Reg:
    """Takes the block of a result out of the context, which it may then outlive. Cached values are below 0."""
    parts = Parts(code, context)
    record = parts.record(code.add(parts.first_result, result))
    block = code.get(record, Record.OWNER)
    code.put(record, Record.OWNER, NULL)
    blocks.unlink(code, block)
    capacity = code.get(block, Block.CAPACITY)
    blocks.count(code, context, code.sub(0, capacity))
    with code.when(code.compare("slt", result, 0)):  # Later calls will not need room for it.
        code.put(context, Context.NEEDED, code.sub(code.get(context, Context.NEEDED), capacity))
    return block


@routine("void", "ptr", "ptr")
def take_back(code: Steps, context: Reg, block: Reg) -> None:
    caller = pool.worker_at(code, context, 0)
    blocks.count(code, context, code.get(block, Block.CAPACITY))
    heap.adopt(code, caller, block)
    heap.free(code, caller, block)
