"""How a call ends early: with a message, or because it was told to stop."""

from __future__ import annotations

from tfc.backends.llvm.code import NULL, Int, Reg, literal, word
from tfc.backends.llvm.runtime.layout import MESSAGE_BYTES, Context, Status, Worker
from tfc.backends.llvm.runtime.routine import INLINE, Steps, i32, routine

PLACEHOLDER = int.from_bytes(b"{}", "little")
LONGEST_NUMBER = len(str(-(2**63)))


@routine("i32", "ptr", kind=INLINE)
def poll(code: Steps, worker: Reg) -> Reg:
    """The stop flag holds the status itself."""
    flag = code.at(code.get(worker, Worker.CONTEXT), Context.STOP)
    return code.op("i32", f"load atomic i32, {flag} monotonic, align 4")


@routine("i32", "ptr", "i32", "ptr", "ptr", "i64", kind="cold noinline optnone")
def fail(code: Steps, worker: Reg, status: Reg, message: Reg, values: Reg, count: Reg) -> Reg:
    """Records the message, with the next of the values in place of each `{}`. A very long one is cut short."""
    start = code.at(worker, Worker.MESSAGE)
    limit = code.offset(start, "i8", MESSAGE_BYTES - LONGEST_NUMBER - 1)

    def unfinished(source: Reg, target: Reg, used: Reg) -> Reg:
        return code.binary("and", code.is_set(code.load("i8", source)), code.compare("ult", target, limit))

    def step(source: Reg, target: Reg, used: Reg) -> list[Reg]:
        def number() -> list[Reg]:
            end = _write_number(code, target, code.load("i64", code.offset(values, "i64", used)))
            return [code.offset(source, "i8", 2), end, code.binary("add", used, 1)]

        def character() -> list[Reg]:
            code.store(code.load("i8", source), target)
            return [code.offset(source, "i8", 1), code.offset(target, "i8", 1), used]

        is_placeholder = code.compare("eq", code.op("i16", f"load i16, {source}, align 1"), PLACEHOLDER)
        return code.choose(code.binary("and", is_placeholder, code.compare("slt", used, count)), number, character)

    _, end, _ = code.repeat([message, start, word(0)], unfinished, step)
    code.store(literal("i8", 0), end)
    return status


def _write_number(code: Steps, target: Reg, number: Reg) -> Reg:
    """Writes it in decimal, and gives the end of the text."""
    code.store(literal("i8", ord("-")), target)
    digits = code.offset(target, "i8", code.convert("zext", code.compare("slt", number, 0), "i64"))
    magnitude = code.intrinsic("abs", number, literal("i1", 0))
    (highest,) = code.repeat(
        [word(1)],
        lambda power: code.compare("uge", code.binary("udiv", magnitude, power), 10),
        lambda power: [code.binary("mul", power, 10)],
    )

    def write_digit(power: Reg, place: Reg) -> list[Reg]:
        digit = code.binary("urem", code.binary("udiv", magnitude, power), 10)
        code.store(code.convert("trunc", code.binary("add", digit, ord("0")), "i8"), place)
        return [code.binary("udiv", power, 10), code.offset(place, "i8", 1)]

    return code.repeat([highest, digits], lambda power, _: code.is_set(power), write_digit)[1]


def refuse_if(code: Steps, condition: Reg, worker: Reg, status: Status, message: Reg | str, *values: Int) -> None:
    """Leaves the routine with a status and a message, if the condition holds."""
    with code.when(condition):
        shown = code.stack("i64", len(values)) if values else NULL
        for index, value in enumerate(values):
            code.store(value, code.offset(shown, "i64", index))
        text = code.unit.string(message) if isinstance(message, str) else message
        code.leave(fail(code, worker, i32(status), text, shown, len(values)))
