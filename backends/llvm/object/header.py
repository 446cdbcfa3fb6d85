"""The C header of an object, which is also its manual."""

from __future__ import annotations

import re
from collections.abc import Sequence
from string import Template

from tfc.backends.llvm.object.entry import call_name, identifier, trim_name
from tfc.backends.llvm.object.manifest import Manifest
from tfc.backends.llvm.runtime.layout import C_RANK, MAX_THREADS, Status
from tfc.backends.signature import Parameter
from tfc.dialects.core import CompileError, DType
from tfc.dialects.func import RANDOM_STATE

MEANINGS = {
    Status.OK: "the call succeeded",
    Status.BAD_ARGUMENT: "a size does not fit, a pointer is null, or a name is unknown",
    Status.FAILED: "an op failed, such as an assertion or an index out of range",
    Status.OUT_OF_MEMORY: "memory ran out, or a size was too large to allocate",
    Status.INTERRUPTED: "Ctrl-C stopped a call from Python; calls from C never return this",
    Status.UNSUPPORTED_CPU: "this CPU lacks instructions that the program was compiled to use",
}
C_TYPES = {
    DType.f16: "uint16_t, IEEE half precision",
    DType.bf16: "uint16_t, the upper half of a float",
    DType.f32: "float",
    DType.f64: "double",
    DType.c64: "float _Complex, or two floats: real, imaginary",
    DType.c128: "double _Complex, or two doubles: real, imaginary",
    DType.bool_: "uint8_t, 0 or 1",
}

HEADER = Template("""\
/* Written by tfc for $platform, CPU $cpu. $linking */
#ifndef TFC_HEADER_$prefix
#define TFC_HEADER_$prefix

#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#ifndef TFC_TENSOR_DEFINED
#define TFC_TENSOR_DEFINED

/* Dense, row-major data, aligned to its element. Sizes past the tensor's rank are ignored in an argument, and 0 in a
 * result, so a scalar needs only `data`. An argument with no elements may have null data. */
typedef struct tfc_tensor {
    void *data;
    int64_t shape[$rank];
} tfc_tensor;

enum tfc_status {
$statuses
};

#endif

/* Holds the threads, the variables and the memory. One thread at a time may use a context; contexts share nothing. */
typedef struct ${prefix}_context ${prefix}_context;

/* `threads` is how many a call may use, up to $threads; or 0 for one for each core. Returns null if memory runs out. */
${prefix}_context *${prefix}_create(int threads);

/* Ends the context's threads and frees all that it holds, results included. Null is allowed. */
void ${prefix}_destroy(${prefix}_context *context);

/* Gives back the memory that the context keeps for later calls. Results and variables stay valid. Null is allowed. */
void ${prefix}_$trim(${prefix}_context *context);

/* Why the last call failed, or "" if it did not. The context owns the text, and the next call replaces it. */
const char *${prefix}_error(const ${prefix}_context *context);

/* Runs the program, and returns a tfc_status.
 *
 * Arguments: you own them, and they are only read. A named size is the same wherever it appears, and ? is any size.
$arguments
 *
 * Results: the call sets `data` and `shape`. The context owns the data, so do not free it. It stays valid until the
 * next call has returned, and so may be an argument of that call.
$results
 *
 * A call that fails changes no result and no variable, and the context stays usable. */
int ${prefix}_$call(
    $parameters);
$variables
#ifdef __cplusplus
}
#endif

#endif
""")

VARIABLES = Template("""
/* Variables keep their values from call to call. Each context starts with the values that were compiled in.
$table
 *
 * Both functions return a tfc_status. Getting one points `value` at the context's own data, which is read-only and
 * stays valid until the variable is set or the next call has returned. Setting one copies `value`, whose shape must
 * be the variable's. */
int ${prefix}_get_variable(${prefix}_context *context, const char *name, tfc_tensor *value);
int ${prefix}_set_variable(${prefix}_context *context, const char *name, const tfc_tensor *value);
""")


def write_header(manifest: Manifest) -> str:
    signature, prefix = manifest.signature, manifest.prefix
    for parameter in (*signature.arguments, *signature.results, *signature.variables):
        if len(parameter.shape) > C_RANK:
            limit = f"a tfc_tensor has room for {C_RANK} sizes"
            raise CompileError(f"'{parameter.name}' has rank {len(parameter.shape)}, but {limit}; reshape it")
    arguments, results = _names("in", signature.arguments), _names("out", signature.results)
    parameters = [
        f"{prefix}_context *context",
        *(f"const tfc_tensor *{name}" for name in arguments),
        *(f"tfc_tensor *{name}" for name in results),
    ]
    statuses = [f"    TFC_{status.name} = {status.value}{',' * (status < max(Status))}" for status in Status]
    variables = _table([""] * len(signature.variables), signature.variables)
    return HEADER.substitute(
        prefix=prefix,
        platform=manifest.platform,
        cpu=manifest.cpu,
        linking="Link with -lm -pthread." if manifest.platform.endswith("linux") else "It needs no extra library.",
        rank=C_RANK,
        statuses="\n".join(f"{line:<29}/* {MEANINGS[status]} */" for line, status in zip(statuses, Status)),
        arguments=_table(arguments, signature.arguments),
        results=_table(results, signature.results),
        call=call_name(signature),
        trim=trim_name(signature),
        threads=MAX_THREADS,
        parameters=",\n    ".join(parameters),
        variables=VARIABLES.substitute(prefix=prefix, table=variables) if signature.variables else "",
    )


def _names(direction: str, parameters: Sequence[Parameter]) -> list[str]:
    """Distinct identifiers. The direction in front keeps them clear of keywords and macros."""
    names: dict[str, None] = {}
    for position, parameter in enumerate(parameters):
        name = f"{direction}_{identifier(parameter.name) or position}"
        while name in names:
            name += f"_{position}"
        names[name] = None
    return list(names)


def _table(names: Sequence[str], parameters: Sequence[Parameter]) -> str:
    rows = [
        (name, _literal(each.name), re.sub(r"[^\w\[\],?*+ -]", "_", each.type, flags=re.ASCII), _element(each))
        for name, each in zip(names, parameters)
    ]
    widths = [max(map(len, column)) for column in zip(*rows)]
    lines = ("  ".join(cell.ljust(width) for cell, width in zip(row, widths) if width).rstrip() for row in rows)
    return "\n".join(f" *   {line}" for line in lines) or " *   (none)"


def _element(parameter: Parameter) -> str:
    c_type = C_TYPES.get(parameter.dtype, f"{parameter.dtype.value}_t")
    return (
        f"{c_type}: the seed of random ops, then how many draws were made" if parameter.name == RANDOM_STATE else c_type
    )


def _literal(name: str) -> str:
    """The name as a C string, in which nothing can end a comment, continue a line or form a trigraph."""
    data = name.encode(errors="replace").replace(b"\0", b" ").decode("latin-1")
    return '"' + re.sub(r'[^ -~]|["*?\\]', lambda match: f"\\{ord(match[0]):03o}", data) + '"'
