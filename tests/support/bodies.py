"""Hand-written bodies, which try the runtime without the code generator."""

from tfc.backends.llvm.code import Unit, word
from tfc.backends.llvm.host.executable import NativeExecutable
from tfc.backends.llvm.object.entry import assemble
from tfc.backends.llvm.runtime import Status
from tfc.backends.llvm.runtime.layout import Block, Record
from tfc.backends.llvm.runtime.routine import Steps, i32
from tfc.backends.llvm.target import find_target
from tfc.dialects.core import Builder, Module
from tfc.dialects.core.types import parse_type


class Body(Steps):
    """The body of `@main(%x: i64[N], %k: i64) -> (y: i64[N])`."""

    def __init__(self):
        super().__init__(Unit(find_target()), "i32")
        self.worker, self.inputs, self.outputs = (self.parameter("ptr") for _ in range(3))
        self.x, self.n = self.get(self.inputs, Record.DATA), self.get(self.inputs, Record.SHAPE)
        self.k = self.load("i64", self.get(self.item(self.inputs, Record.SIZE, 1), Record.DATA))

    def allocate(self, size):
        block = self.call("ptr", "@rt.allocate", self.worker, size)
        with self.when(self.is_zero(block)):
            self.leave(fail(self, self.worker, "no room for {} bytes", size, status=Status.OUT_OF_MEMORY))
        return block

    def result(self):
        block = self.allocate(self.mul(self.n, 8))
        data = self.offset(block, "i8", Block.SIZE)
        for field, value in ((Record.OWNER, block), (Record.DATA, data), (Record.SHAPE, self.n)):
            self.put(self.outputs, field, value)
        return data

    def parallel(self, write_task, argument, count):
        task = Steps(self.unit, "i32")
        write_task(task, task.parameter("ptr"), task.parameter("ptr"), task.parameter("i64"))
        task.do("ret i32 0")
        status = self.call("i32", "@rt.parallel", self.worker, self.unit.add(task), argument, count)
        self.leave_if(self.is_set(status), status)

    def load_program(self, threads=1, guard_pages=False):
        self.do("ret i32 0")
        builder = Builder()
        x, _ = builder.argument(parse_type("i64[N]")), builder.argument(parse_type("i64"))
        module = Module({"main": builder.finish("main", ["x", "k"], ["y"], [x])})
        assembly = assemble(self.unit, self.unit.add(self), module, guard_pages=guard_pages)
        return NativeExecutable(assembly.image(), threads)


def fail(code, worker, message, *values, status=Status.FAILED):
    shown = code.stack("i64", len(values))
    for index, value in enumerate(values):
        code.store(word(value), code.offset(shown, "i64", index))
    return code.call("i32", "@rt.fail", worker, i32(status), code.unit.string(message), shown, len(values))
