"""What the runtime needs of an operating system: threads, a lock with a condition, and the time."""

from __future__ import annotations

from tfc.backends.llvm.code import NULL, Int, Reg, word
from tfc.backends.llvm.runtime.layout import WORD
from tfc.backends.llvm.runtime.routine import Steps, i32

STACK_BYTES = 8 << 20
HUGE_PAGE = 2 << 20
NANOSECONDS = 10**9


class Linux:
    MONOTONIC_CLOCK = 1
    ANONYMOUS_PRIVATE_MAP = 0x22
    ADVISE_HUGE_PAGES = 14

    def __init__(self, code: Steps) -> None:
        self.code = code

    def cores(self) -> Int:
        """How many the process may run on; 0 if that cannot be told."""
        code, words = self.code, 128
        mask = code.stack("i64", words)
        code.clear(mask, WORD * words)
        code.external("i32", "sched_getaffinity", i32(0), WORD * words, mask)

        def count(index: Reg, total: Reg) -> list[Reg]:
            return [
                code.binary("add", total, code.intrinsic("ctpop", code.load("i64", code.offset(mask, "i64", index))))
            ]

        return code.loop(0, words, count, [word(0)])[0]

    def prefer_huge_pages(self, start: Reg, size: Reg) -> None:
        """They make first touching the memory, and striding through it, several times cheaper."""
        code = self.code
        with code.when(code.compare("uge", size, 2 * HUGE_PAGE)):
            skipped = code.rem(code.sub(0, code.address(start)), HUGE_PAGE)
            first = code.offset(start, "i8", skipped)
            code.external("i32", "madvise", first, code.sub(size, skipped), i32(self.ADVISE_HUGE_PAGES))

    def process(self) -> Int:
        return self.code.convert("zext", self.code.external("i32", "getpid"), "i64")

    def nanoseconds(self) -> Int:
        code = self.code
        time = code.stack("i64", 2)
        code.external("i32", "clock_gettime", i32(self.MONOTONIC_CLOCK), time)
        return code.add(code.mul(code.load("i64", time), NANOSECONDS), code.load("i64", code.offset(time, "i64", 1)))

    def start_thread(self, handle: Reg, function: Reg, argument: Reg) -> Reg:
        """Stores the thread in `handle`, and tells whether it started."""
        code = self.code
        attributes = code.stack("i64", 16)
        code.external("i32", "pthread_attr_init", attributes)
        code.external("i32", "pthread_attr_setstacksize", attributes, STACK_BYTES)
        error = code.external("i32", "pthread_create", handle, attributes, function, argument)
        code.external("i32", "pthread_attr_destroy", attributes)
        return code.is_zero(error)

    def join_thread(self, thread: Reg) -> None:
        self.code.external("i32", "pthread_join", thread, NULL)

    def yield_thread(self) -> None:
        self.code.external("i32", "sched_yield")

    def create_lock(self, mutex: Reg, condition: Reg) -> None:
        self.code.external("i32", "pthread_mutex_init", mutex, NULL)
        self.code.external("i32", "pthread_cond_init", condition, NULL)

    def destroy_lock(self, mutex: Reg, condition: Reg) -> None:
        self.code.external("i32", "pthread_cond_destroy", condition)
        self.code.external("i32", "pthread_mutex_destroy", mutex)

    def lock(self, mutex: Reg) -> None:
        self.code.external("i32", "pthread_mutex_lock", mutex)

    def unlock(self, mutex: Reg) -> None:
        self.code.external("i32", "pthread_mutex_unlock", mutex)

    def wait(self, mutex: Reg, condition: Reg) -> None:
        self.code.external("i32", "pthread_cond_wait", condition, mutex)

    def wake_all(self, condition: Reg) -> None:
        self.code.external("i32", "pthread_cond_broadcast", condition)


class MacOS(Linux):
    MONOTONIC_CLOCK = 6
    ANONYMOUS_PRIVATE_MAP = 0x1002
    PROCESSORS_ONLINE = 58

    def cores(self) -> Int:
        return self.code.external("i64", "sysconf", i32(self.PROCESSORS_ONLINE))

    def prefer_huge_pages(self, start: Reg, size: Reg) -> None:
        """There is no way to ask."""


class Windows(Linux):
    RESERVE_STACK = 0x10000
    FOREVER = -1

    def cores(self) -> Int:
        code = self.code
        allowed, present = code.stack("i64"), code.stack("i64")
        code.store(0, allowed)
        code.external("i32", "GetProcessAffinityMask", code.external("ptr", "GetCurrentProcess"), allowed, present)
        return code.intrinsic("ctpop", code.load("i64", allowed))

    def prefer_huge_pages(self, start: Reg, size: Reg) -> None:
        """There is no way to ask."""

    def process(self) -> Int:
        return 1  # Nothing forks.

    def nanoseconds(self) -> Int:
        code = self.code
        counter, frequency = code.stack("i64"), code.stack("i64")
        code.external("i32", "QueryPerformanceCounter", counter)
        code.external("i32", "QueryPerformanceFrequency", frequency)
        ticks, rate = code.load("i64", counter), code.load("i64", frequency)
        fraction = code.div(code.mul(code.rem(ticks, rate), NANOSECONDS), rate)
        return code.add(code.mul(code.div(ticks, rate), NANOSECONDS), fraction)

    def start_thread(self, handle: Reg, function: Reg, argument: Reg) -> Reg:
        code = self.code
        thread = code.external(
            "ptr", "CreateThread", NULL, STACK_BYTES, function, argument, i32(self.RESERVE_STACK), NULL
        )
        code.store(thread, handle)
        return code.is_set(thread)

    def join_thread(self, thread: Reg) -> None:
        self.code.external("i32", "WaitForSingleObject", thread, i32(self.FOREVER))
        self.code.external("i32", "CloseHandle", thread)

    def yield_thread(self) -> None:
        self.code.external("i32", "SwitchToThread")

    def create_lock(self, mutex: Reg, condition: Reg) -> None:
        """Zeroed memory is a lock and a condition already."""

    def destroy_lock(self, mutex: Reg, condition: Reg) -> None:
        """They own nothing."""

    def lock(self, mutex: Reg) -> None:
        self.code.external("void", "AcquireSRWLockExclusive", mutex)

    def unlock(self, mutex: Reg) -> None:
        self.code.external("void", "ReleaseSRWLockExclusive", mutex)

    def wait(self, mutex: Reg, condition: Reg) -> None:
        self.code.external("i32", "SleepConditionVariableSRW", condition, mutex, i32(self.FOREVER), i32(0))

    def wake_all(self, condition: Reg) -> None:
        self.code.external("void", "WakeAllConditionVariable", condition)


def system(code: Steps) -> Linux:
    return {"linux": Linux, "macos": MacOS, "windows": Windows}[code.unit.target.system](code)
