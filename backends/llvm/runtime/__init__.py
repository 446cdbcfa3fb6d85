"""The runtime, which is generated into every object: memory, threads, failures and the checked call.

It runs one generated function, `i32 body(ptr worker, ptr inputs, ptr outputs)`, which returns a `Status`. The inputs
are a `Record` for each argument and then each variable, which it borrows. The outputs are one for each result and then
each variable, with a block that nothing else holds; a variable that keeps its memory gets a null owner. If it
fails, it releases nothing. It may call `journal.remember`, and these:

    ptr  @rt.allocate(ptr worker, i64 bytes)   a `Block` with one reference and its data 64 bytes in, or null
    void @rt.free(ptr worker, ptr block)
    i32  @rt.fail(ptr worker, i32 status, ptr message, ptr values, i64 count)
    i32  @rt.poll(ptr worker)                  INTERRUPTED if the call must stop
    i64  @rt.threads(ptr worker)               how many threads a parallel call from here would use
    i32  @rt.parallel(ptr worker, ptr task, ptr arguments, i64 count)
                                               runs `i32 task(ptr worker, ptr arguments, i64 index)` for each index
    i64  @rt.clock()                           monotonic nanoseconds
"""

from tfc.backends.llvm.runtime.layout import Status

__all__ = ["Status"]
