"""What the runtime needs of an operating system: threads, a lock with a condition, and the time."""

from __future__ import annotations

from tfc.backends.llvm.code import NULL, Int, Reg, word
from tfc.backends.llvm.features import HARDWARE_CAPABILITIES, SYSCTL_NAMES
from tfc.backends.llvm.runtime.layout import WORD
from tfc.backends.llvm.runtime.quota import cpu_quota
from tfc.backends.llvm.runtime.routine import Steps, i32

STACK_BYTES = 8 << 20
LARGEST_PAGE = 64 << 10
HUGE_PAGE = 2 << 20
NANOSECONDS = 10**9


class Linux:
    MONOTONIC_CLOCK = 1
    ANONYMOUS_PRIVATE_MAP = 0x22
    ADVISE_UNNEEDED, ADVISE_HUGE_PAGES = 4, 14
    BLOCK_SIGNALS, SET_SIGNALS = 0, 2
    FAULT_SIGNALS: tuple[int, ...] = (4, 5, 7, 8, 11)
    """SIGILL, SIGTRAP, SIGBUS, SIGFPE and SIGSEGV, which only the thread that caused them can take."""

    def __init__(self, code: Steps) -> None:
        self.code = code

    def cores(self) -> Int:
        """How many the process may run on and has the time for; 0 if that cannot be told."""
        code, words = self.code, 128
        mask = code.stack("i64", words)
        code.clear(mask, WORD * words)
        code.external("i32", "sched_getaffinity", i32(0), WORD * words, mask)

        def count(index: Reg, total: Reg) -> list[Reg]:
            return [
                code.binary("add", total, code.intrinsic("ctpop", code.load("i64", code.offset(mask, "i64", index))))
            ]

        return code.min(code.loop(0, words, count, [word(0)])[0], cpu_quota(code))

    def prefer_huge_pages(self, start: Reg, size: Reg) -> None:
        """They make first touching the memory, and striding through it, several times cheaper."""
        code = self.code
        with code.when(code.compare("uge", size, 2 * HUGE_PAGE)):
            skipped = code.rem(code.sub(0, code.address(start)), HUGE_PAGE)
            first = code.offset(start, "i8", skipped)
            code.external("i32", "madvise", first, code.sub(size, skipped), i32(self.ADVISE_HUGE_PAGES))

    def drop_pages(self, start: Reg, size: Reg) -> None:
        """Gives up the contents of large memory that is about to be freed, which `free` alone may keep resident."""
        code = self.code
        skipped = code.rem(code.sub(0, code.address(start)), LARGEST_PAGE)
        length = code.mul(code.div(code.sub(size, skipped), LARGEST_PAGE), LARGEST_PAGE)
        code.external("i32", "madvise", code.offset(start, "i8", skipped), length, i32(self.ADVISE_UNNEEDED))

    def return_free_memory(self) -> None:
        """The GNU C library holds on to it until it is asked. Others lack the function."""
        code, trim = self.code, Reg("ptr", "@malloc_trim")
        code.unit.definitions[trim.name] = f"declare extern_weak i32 {trim.name}(i64)"
        with code.when(code.is_set(trim)):
            code.call("i32", trim, 0)

    def has_feature(self, name: str) -> Reg | None:
        """Whether the CPU has the feature, where the system is the one to ask."""
        if name not in HARDWARE_CAPABILITIES:
            return None
        entry, bit = HARDWARE_CAPABILITIES[name]
        return self.code.is_set(self.code.binary("and", self.code.external("i64", "getauxval", entry), 1 << bit))

    def process(self) -> Int:
        return self.code.convert("zext", self.code.external("i32", "getpid"), "i64")

    def nanoseconds(self) -> Int:
        code = self.code
        time = code.stack("i64", 2)
        code.external("i32", "clock_gettime", i32(self.MONOTONIC_CLOCK), time)
        return code.add(code.mul(code.load("i64", time), NANOSECONDS), code.load("i64", code.offset(time, "i64", 1)))

    def start_thread(self, handle: Reg, function: Reg, argument: Reg) -> Reg:
        """Stores the thread in `handle`, and tells whether it started. It leaves signals to the caller's threads."""
        code = self.code
        attributes, blocked, callers = (code.stack("i64", 16) for _ in range(3))
        code.external("i32", "sigfillset", blocked)
        for number in self.FAULT_SIGNALS:
            code.external("i32", "sigdelset", blocked, i32(number))
        code.external("i32", "pthread_sigmask", i32(self.BLOCK_SIGNALS), blocked, callers)
        code.external("i32", "pthread_attr_init", attributes)
        code.external("i32", "pthread_attr_setstacksize", attributes, STACK_BYTES)
        error = code.external("i32", "pthread_create", handle, attributes, function, argument)
        code.external("i32", "pthread_attr_destroy", attributes)
        code.external("i32", "pthread_sigmask", i32(self.SET_SIGNALS), callers, NULL)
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
    BLOCK_SIGNALS, SET_SIGNALS = 1, 3
    FAULT_SIGNALS = (4, 5, 10, 8, 11)

    def cores(self) -> Int:
        return self.code.external("i64", "sysconf", i32(self.PROCESSORS_ONLINE))

    def has_feature(self, name: str) -> Reg | None:
        if name not in SYSCTL_NAMES:
            return None
        code = self.code
        answer, size = code.stack("i64"), code.stack("i64")
        code.store(0, answer)
        code.store(WORD, size)
        code.external("i32", "sysctlbyname", code.unit.string(SYSCTL_NAMES[name]), answer, size, NULL, 0)
        return code.is_set(code.load("i64", answer))

    def prefer_huge_pages(self, start: Reg, size: Reg) -> None:
        """There is no way to ask."""

    def return_free_memory(self) -> None:
        self.code.external("i64", "malloc_zone_pressure_relief", NULL, 0)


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

    def drop_pages(self, start: Reg, size: Reg) -> None:
        """Its heap does so by itself."""

    def return_free_memory(self) -> None:
        """Likewise."""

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
