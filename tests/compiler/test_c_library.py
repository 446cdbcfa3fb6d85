"""The files that `tfc compile` writes, and loading them again."""

import re
import struct

import llvmlite.binding as llvm
import numpy as np
import pytest
from click.testing import CliRunner
from support.c import HOST, STRICT, run, tfc_compile
from support.processes import linux_only

import tfc
from tfc.backends.llvm.object import manifest
from tfc.backends.llvm.target import LEVELS, TRIPLES, find_target, host_cpus, host_platform
from tfc.cli import main

SOURCE = """
variable @w: f32[2,2] = [[1.0, 2.0], [3.0, 4.0]]

func @main(%x: f32[N,2]) -> (y: f32[N,2]) {
  %w = func.read {variable = "w", type = f32[2,2]}
  %product = tensor.matmul %x, %w
  %y = tensor.tanh %product
  return %y
}
"""

ODD_NAMES = r"""
variable @"*/ #error \\": f32 = 1.0

func @create(%a "*/\n#error ??/": f32[N], %b "int": f32, %c "a/b": f32, %d "a:b": f32, %e "é": f32) -> ("/*": f32[N]) {
  return %a
}
"""

C_LIBRARY = {"malloc", "calloc", "free", "memcpy", "memmove", "memset", "strcmp"}
READING_FILES = {"fopen", "fgets", "fclose", "strcat", "strchr", "strrchr", "strstr", "strcspn", "strtol"}
POSIX = {"getpid", "clock_gettime", "sched_yield", "pthread_create", "pthread_join"}
POSIX |= {"sigfillset", "sigdelset", "pthread_sigmask"} | {
    f"pthread_{kind}_{verb}"
    for kind, verbs in {"attr": "setstacksize", "mutex": "lock unlock", "cond": "wait broadcast"}.items()
    for verb in ("init", "destroy", *verbs.split())
}
WIN32 = {
    *("CreateThread", "WaitForSingleObject", "CloseHandle", "SwitchToThread", "___chkstk_ms"),
    *("GetCurrentProcess", "GetProcessAffinityMask", "QueryPerformanceCounter", "QueryPerformanceFrequency"),
    *("AcquireSRWLockExclusive", "ReleaseSRWLockExclusive", "SleepConditionVariableSRW", "WakeAllConditionVariable"),
}
ALLOWED = {
    "linux": C_LIBRARY | POSIX | {"sched_getaffinity", "madvise", "malloc_trim"} | READING_FILES,
    "macos": {
        f"_{name}"
        for name in C_LIBRARY
        | POSIX
        | {"sysconf", "bzero", "__bzero", "sysctlbyname", "madvise", "malloc_zone_pressure_relief"}
    },
    "windows": C_LIBRARY | WIN32,
}


@pytest.fixture
def source(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "graph.ir").write_text(SOURCE)
    return tmp_path / "graph.ir"


def refusal(*arguments):
    result = CliRunner().invoke(main, ["compile", *arguments])
    assert result.exit_code in (1, 2) and "internal error" not in result.output
    return result.output


def test_an_object_runs_without_its_source(source):
    tfc_compile(source)
    source.unlink()
    program = tfc.load_compiled("graph.o")
    np.testing.assert_allclose(program([[0.1, 0.0]]), np.tanh([[0.1, 0.2]]), rtol=1e-6)
    program.variables["w"] = np.zeros((2, 2))
    assert not program([[1.0, 1.0]]).any()


def test_a_wrong_or_damaged_object_is_refused(source):
    tfc_compile(source)
    path = source.with_suffix(".o")
    image = path.read_bytes()
    places = np.random.default_rng(0).integers(0, len(image), 50)
    flipped = [image[:at] + bytes([image[at] ^ 1]) + image[at + 1 :] for at in places]
    for damaged in [b"", SOURCE.encode(), image + b"\0", *(image[:at] for at in places), *flipped]:
        path.write_bytes(damaged)
        with pytest.raises(tfc.LoadError, match=r"graph\.o"):
            tfc.load_compiled(path)
    path.write_bytes(
        image.replace(manifest.MAGIC + struct.pack("<I", manifest.FORMAT_VERSION), manifest.MAGIC + b"c\0\0\0")
    )
    with pytest.raises(tfc.LoadError, match="format version 2, found 99"):
        tfc.load_compiled(path)
    tfc_compile(source, "--target", next(platform for platform in TRIPLES if platform != host_platform()))
    with pytest.raises(tfc.LoadError, match="but this machine is"):
        tfc.load_compiled(path)


@pytest.mark.parametrize("name", ["graph.o", "libgraph.a", "libgraph.so"])
def test_the_same_input_gives_the_same_bytes(source, name):
    run("cc", "--version")
    for folder in ("first", "second"):
        source.with_name(folder).mkdir()
        tfc_compile(source, "-o", f"{folder}/{name}")
    for file in (name, "graph.h"):
        assert (source.parent / "first" / file).read_bytes() == (source.parent / "second" / file).read_bytes()


def test_any_name_is_inert_in_the_header(source):
    source.write_text(ODD_NAMES, encoding="utf-8")
    tfc_compile(source, "-o", "2 odd.o")
    header = source.with_name("2 odd.h").read_text(encoding="ascii")
    assert "int model_2_odd_create_(" in header and '"a/b"' in header
    for language, standard in (("c", "c99"), ("c++", "c++11")):
        run("cc", "-x", language, f"-std={standard}", *STRICT, "-fsyntax-only", "-", input=header)
    (literal,) = re.findall(r'(?m)^ \*   (".*") +f32', header)
    caller = f"""#include "2 odd.h"
        int main(void) {{
            tfc_tensor value;
            return model_2_odd_get_variable(model_2_odd_create(1), {literal}, &value);
        }}
    """
    assert HOST.run(source.parent, caller, "2 odd.o") == ""


@linux_only
def test_two_models_link_into_one_program(source):
    tfc_compile(source, "-o", "one.o")
    tfc_compile(source, "-o", "other.o", "--prefix", "two")
    exported = run("nm", "--extern-only", "--defined-only", "--format=just-symbols", "other.o").split()
    assert "two_main" in exported and all(name.startswith("two_") for name in exported)
    assert not re.search(r"(?m)^\w+ [bBdD] tfc\.data", run("nm", "other.o"))
    caller = """#include "one.h"
        #include "other.h"
        int main(void) { one_destroy(one_create(0)); two_destroy(two_create(0)); return TFC_OK; }
    """
    assert HOST.run(source.parent, caller, "one.o", "other.o") == ""


@pytest.mark.parametrize("target", TRIPLES)
def test_each_target_needs_only_its_c_library_and_threads(source, target):
    assembly = tfc_compile(source, "--target", target, "--emit", "asm")
    called = set(re.findall(r"(?m)^\t(?:callq|jmp|bl|b)\t([\w.]+)(?:@PLT)?$", assembly))
    undefined = called - set(re.findall(r"(?m)^([\w.]+):", assembly))
    assert len(undefined) > 10 and undefined <= ALLOWED[target.partition("-")[2]]
    assert assembly.count(".seh_proc" if "windows" in target else ".cfi_startproc") > 10
    tfc_compile(source, "--target", target)
    assert manifest.Manifest.read(source.with_suffix(".o").read_bytes()).platform == target


@pytest.mark.toolchain
@pytest.mark.parametrize(
    ("target", "name", "compiler"),
    [
        ("aarch64-linux", "libgraph.so", "aarch64-linux-gnu-gcc"),
        ("x86_64-windows", "graph.dll", "x86_64-w64-mingw32-gcc"),
    ],
)
def test_shared_libraries_for_other_machines(source, target, name, compiler, monkeypatch):
    run(compiler, "--version")
    monkeypatch.delenv("CC", raising=False)
    tfc_compile(source, "--target", target, "-o", name)
    run(compiler, "-x", "c", "-", "-x", "none", name, input='#include "graph.h"\nint main() { graph_create(0); }')


def test_llvm_knows_every_cpu(capfd):
    find_target()
    llvm.initialize_all_targets()
    for architecture, levels in LEVELS.items():
        for name in (name for level in levels for name in (level.cpu, *level.models)):
            target = find_target(f"{architecture}-linux", name)
            llvm.Target.from_triple(target.triple).create_target_machine(cpu=target.tune)
    assert not capfd.readouterr().err


def test_optional_features_are_added_to_a_level():
    def options(cpu, platform="x86_64-linux"):
        return find_target(platform, cpu).options

    assert options("avx2") == options("skylake-avx512") == options("avx2+f16c") == ()
    assert options("alderlake") == ("avxvnni",) and options("cascadelake") == ("avx512vnni",)
    assert options("avx512+avx512bf16+avxvnni") == ("avxvnni", "avx512bf16")
    assert options("neoverse-n1", "aarch64-linux") == ("dotprod",)
    with pytest.raises(tfc.CompileError, match="'avx512vnni' is not a feature that avx2 can add; it may add avxvnni"):
        options("avx2+avx512vnni")


def test_macos_is_asked_about_the_registers_that_it_enables_lazily(source):
    for target, asks in (("x86_64-macos", True), ("x86_64-linux", False)):
        text = tfc_compile(source, "--target", target, "--cpu", "avx512", "--emit", "llvm")
        assert ("hw.optional.avx512f" in text) == asks
        assert bool(re.search(rf"and i64 %\w+, {0xE6}\n", text)) != asks


@pytest.mark.parametrize("cpu", host_cpus())
def test_each_instruction_set_of_this_machine_runs(cpu):
    np.testing.assert_allclose(tfc.compile(tfc.parse(SOURCE), cpu=cpu)([[0.1, 0.0]]), np.tanh([[0.1, 0.2]]), rtol=1e-6)


def test_each_text_form(source):
    assert "kernel.make" in tfc_compile(source, "--emit", "ir")
    assert "@graph_main" in tfc_compile(source, "--emit", "llvm")
    assert [path.name for path in source.parent.iterdir()] == ["graph.ir"]


def test_refusals_say_what_to_do_and_write_nothing(source, monkeypatch):
    assert "did you mean 'haswell'" in refusal("graph.ir", "--target", "x86_64-linux", "--cpu", "haswel")
    assert "unknown CPU 'avx2' for aarch64" in refusal("graph.ir", "--target", "arm64-apple-darwin", "--cpu", "avx2")
    assert "choose among x86_64-linux" in refusal("graph.ir", "--target", "riscv64-linux")
    assert "C identifier" in refusal("graph.ir", "--prefix", "my-model")
    assert "another --prefix" in refusal("graph.ir", "--prefix", "pthread", "--target", "x86_64-linux")
    assert ".so" in refusal("graph.ir", "-o", "graph.exe")
    assert "add --target x86_64-windows" in refusal("graph.ir", "--target", "x86_64-linux", "-o", "graph.dll")
    assert "cannot write" in refusal("graph.ir", "-o", "missing/graph.o")
    monkeypatch.setenv("CC", "no-such-compiler")
    assert "needs a C compiler" in refusal("graph.ir", "-o", "libgraph.so")
    monkeypatch.setenv("CC", "false")
    assert "could not make libgraph.so" in refusal("graph.ir", "-o", "libgraph.so")
    source.write_text("func @main(%x: f32[1,1,1,1,1,1,1,1,2]) -> (y: f32[1,1,1,1,1,1,1,1,2]) {\n return %x\n}")
    assert "room for 8 sizes" in refusal("graph.ir")
    assert tfc.compile(tfc.load(source))(np.ones((1,) * 8 + (2,))).shape == (1,) * 8 + (2,)
    assert [path.name for path in source.parent.iterdir()] == ["graph.ir"]
