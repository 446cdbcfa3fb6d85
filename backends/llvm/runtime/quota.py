"""How many cores' worth of time Linux's control groups allow the process, as in a container with a CPU limit."""

from __future__ import annotations

from tfc.backends.llvm.code import NULL, Reg, literal, word
from tfc.backends.llvm.runtime.routine import Steps, i32, routine

MEMBERSHIP, MOUNT = "/proc/self/cgroup", "/sys/fs/cgroup"
LINE_BYTES = 2048
UNLIMITED = 2**31


@routine("i64")
def cpu_quota(code: Steps) -> Reg:
    """Each line of the membership file is `number:controllers:/group`, and has no controllers in version 2."""
    string, line = code.unit.string, code.stack("i8", LINE_BYTES)
    file = code.external("ptr", "fopen", string(MEMBERSHIP), string("re"))
    code.leave_if(code.is_zero(file), word(UNLIMITED))

    def has(text: str) -> Reg:
        return code.is_set(code.external("ptr", "strstr", line, string(text)))

    def read_line(lowest: Reg) -> list[Reg]:
        code.store(literal("i8", 0), code.offset(line, "i8", code.external("i64", "strcspn", line, string("\n"))))
        is_old = code.binary("or", code.binary("or", has(":cpu:"), has(":cpu,")), has(",cpu:"))
        names = [(f"{MOUNT}/cpu", MOUNT), ("/cpu.cfs_quota_us", "/cpu.max"), ("/cpu.cfs_period_us", "/cpu.max")]
        chosen = [code.select(is_old, string(old), string(new)) for old, new in names]
        group = code.external("ptr", "strchr", line, i32(ord("/")))
        applies = code.binary("and", code.binary("or", is_old, has("::/")), code.is_set(group))
        return code.choose(
            applies, lambda: [word(code.min(lowest, _group_quota(code, group, *chosen)))], lambda: [lowest]
        )

    def has_line(lowest: Reg) -> Reg:
        return code.is_set(code.external("ptr", "fgets", line, i32(LINE_BYTES), file))

    (lowest,) = code.repeat([word(UNLIMITED)], has_line, read_line)
    code.external("i32", "fclose", file)
    return lowest


def _group_quota(code: Steps, group: Reg, mount: Reg, quota_file: Reg, period_file: Reg) -> Reg:
    """The lowest limit of the group and of those above it. A container may see its own group as the root."""

    def climb(end: Reg, lowest: Reg) -> list[Reg]:
        code.store(literal("i8", 0), end)
        quota, period = (read_number(code, mount, group, name, at) for at, name in enumerate([quota_file, period_file]))
        cores = word(code.min(lowest, code.div_up(quota, code.max(period, 1))))
        parent = code.external("ptr", "strrchr", group, i32(ord("/")))
        return [parent, code.select(code.compare("sgt", quota, 0), cores, lowest)]

    end = code.external("ptr", "strchr", group, i32(0))
    return code.repeat([end, word(UNLIMITED)], lambda end, _: code.is_set(end), climb)[1]


@routine("i64", "ptr", "ptr", "ptr", "i64")
def read_number(code: Steps, mount: Reg, group: Reg, name: Reg, wants_last: Reg) -> Reg:
    """The first or the last word of a file, as a number; or 0."""
    text = code.stack("i8", LINE_BYTES + len(MOUNT.encode()) + 64)
    code.store(literal("i8", 0), text)
    for part in (mount, group, name):
        code.external("ptr", "strcat", text, part)
    file = code.external("ptr", "fopen", text, code.unit.string("re"))
    code.leave_if(code.is_zero(file), word(0))
    code.store(literal("i8", 0), text)
    code.external("ptr", "fgets", text, i32(LINE_BYTES), file)
    code.external("i32", "fclose", file)
    space = code.external("ptr", "strrchr", text, i32(ord(" ")))
    start = code.select(code.binary("and", code.is_set(wants_last), code.is_set(space)), space, text)
    return code.external("i64", "strtol", start, NULL, i32(10))
