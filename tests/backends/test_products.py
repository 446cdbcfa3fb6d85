"""Convolutions, epilogues and bands against the reference, with the tuning scaled down to cut up small images."""

from unittest import mock

import numpy as np
import pytest
from support.properties import EAGER

import tfc
from tfc.backends.llvm.build import generate
from tfc.backends.llvm.host.executable import NativeExecutable
from tfc.backends.llvm.target import host_cpus, runnable_target
from tfc.dialects import kernel, nn
from tfc.dialects import tensor as t
from tfc.dialects.core import Builder, DType, Module, bf16, f16, f32, i8, i32, parse_type, u8
from tfc.driver import pipeline
from tfc.lowering import tuning


def weights(x, *shape):
    return x.builder.constant(np.random.default_rng(sum(shape)).normal(size=shape) / shape[-2:][0] ** 0.5, x.dtype)


def conv(x, size, outputs, stride=1, dilation=1, padding="SAME", filter=None):
    """Depthwise if there are no `outputs`."""
    channels = x.shape[-1]
    filter = filter or weights(x, size, size, channels if outputs else 1, outputs or channels)
    y = nn.convolve(x, filter, [stride] * 2, [dilation] * 2, padding)
    return t.maximum(y + weights(x, y.shape[-1]), -0.5)


def fixed_images(x, filter):
    """Each tile's edges: channels that do not fill a vector, and lines that do not fill a tile."""
    block = conv(conv(conv(x, 1, 40), 3, None), 1, 12) + x
    strided = conv(conv(conv(block, 1, 20), 5, None, stride=2), 1, 20, stride=2)
    dilated = t.cast(conv(conv(block, 3, 20, filter=filter), 3, None, dilation=2), dtype=f16)
    valid = conv(block, 3, 20, padding="VALID")
    pooled = nn.max_pool(valid, nn.Windows.over(x.builder, valid.shape, [1, 2], [3, 3], [2, 2], padding="SAME"))
    return [block, strided, dilated, pooled, t.cast(conv(block, 1, 20), dtype=f16)]


def any_images(x, filter):
    return [conv(conv(conv(x, 1, 12), 3, None), 3, 20, filter=filter)]


CASES = {
    fixed_images: ("f32[N,13,11,12]", [(0, 13, 11), (1, 13, 11), (3, 13, 11)]),
    any_images: ("f32[N,H,W,12]", [(2, 0, 3), (2, 3, 0), (1, 1, 1), (1, 23, 9), (2, 7, 18)]),
}


def native_code(module, cpu):
    with mock.patch.multiple(tuning, **EAGER):
        lowered = pipeline.run_passes(module, pipeline.NATIVE)
        return lowered.entry(), generate(lowered, runnable_target(cpu)).image()


@pytest.mark.parametrize("cpu", host_cpus())
@pytest.mark.parametrize("model", CASES)
def test_convolutions_in_bands_match_the_reference_on_any_threads(model, cpu):
    (type, shapes), builder, random = CASES[model], Builder(), np.random.default_rng(0)
    results = model(builder.argument(parse_type(type)), builder.argument(parse_type("f32[3,3,12,20]")))
    module = Module(
        {"main": builder.finish("main", ["x", "filter"], [f"y{at}" for at in range(len(results))], results)}
    )
    lowered, image = native_code(module, cpu)
    assert any(op.definition is kernel.group and op.attrs["halo"] for op in lowered.body.ops)
    reference, alone, shared = tfc.compile(module, "numpy"), NativeExecutable(image, 1), NativeExecutable(image, 3)
    for shape in shapes:
        arguments = [random.normal(size=each).astype(f32.numpy) / 3 for each in ((*shape, 12), (3, 3, 12, 20))]
        expected = reference(*arguments)
        for wanted, first, second in zip(
            expected if results[1:] else [expected], alone.run(arguments), shared.run(arguments)
        ):
            tolerance = 2e-3 if wanted.dtype == np.float16 else 1e-4
            np.testing.assert_allclose(first, wanted, rtol=tolerance, atol=1e-4, strict=True, err_msg=str(shape))
            assert first.tobytes() == second.tobytes()


def test_padding_meets_an_infinite_weight_as_zeros_would():
    def both(x, dense, depthwise):
        return tfc.nn.conv(x, dense, padding="SAME"), tfc.nn.conv(x, depthwise, padding="SAME")

    x, dense, depthwise = (np.ones(shape, np.float32) for shape in ((1, 4, 4, 8), (3, 3, 8, 8), (3, 3, 1, 8)))
    dense[0, 0], depthwise[0, 0] = np.inf, np.inf
    for found in tfc.jit(both)(x, dense, depthwise):
        assert np.isnan(found[0, 0]).all() and np.isposinf(found[0, 1:, 1:]).all()


def narrow_products(x, half, codes, image):
    """Operands that are packed as constants, packed on the way, and made by a prologue."""
    builder, random = x.builder, np.random.default_rng(1)
    signed, unsigned = (
        builder.constant(random.integers(low, low + 256, (70, 75)), type) for low, type in ((-128, i8), (0, u8))
    )
    centred, wide = t.cast(codes, dtype=i32) - 3, t.cast(signed, dtype=i32)
    filter = builder.constant(random.integers(-128, 128, (3, 3, 12, 40)), i32)
    return [
        centred @ wide,
        centred @ (t.cast(unsigned, dtype=i32) - 77),
        t.contract(centred, t.cast(codes, dtype=i32), spec="ik,jk->ij"),
        nn.convolve(t.cast(image, dtype=i32) - 128, filter, padding="SAME"),
        x @ (t.cast(unsigned, dtype=f32) * weights(x, 75)),
        t.tanh(half @ weights(half, 70, 75)),
        t.contract(t.cast(half, dtype=bf16), t.cast(x, dtype=bf16), spec="ik,jk->ij"),
    ]


@pytest.mark.parametrize("cpu", host_cpus())
def test_narrow_products_run_on_tiles_and_never_saturate(cpu):
    builder, random = Builder(), np.random.default_rng(0)
    types = {"x": "f32[M,70]", "half": "f16[M,70]", "codes": "u8[M,70]", "image": "u8[M,4,5,12]"}
    results = narrow_products(*(builder.argument(parse_type(type)) for type in types.values()))
    module = Module({"main": builder.finish("main", list(types), [f"y{at}" for at in range(len(results))], results)})
    lowered, image = native_code(module, cpu)
    products = [kernel.Product(op) for op in lowered.body.walk() if op.definition is kernel.product]
    assert sum(product.is_paired for product in products) == 4
    assert sorted(str(product.right.tensor.dtype) for product in products) == [
        "bf16",
        "f16",
        "i16",
        "i8",
        "i8",
        "u8",
        "u8",
    ]
    reference, native = tfc.compile(module, "numpy"), NativeExecutable(image, 3)
    for rows in (1, 19):
        floats = [random.normal(size=(rows, 70)).astype(type) for type in (np.float32, np.float16)]
        codes = [random.choice(np.uint8([0, 1, 254, 255]), shape) for shape in ((rows, 70), (rows, 4, 5, 12))]
        for wanted, found in zip(reference(*floats, *codes), native.run([*floats, *codes]), strict=True):
            tolerance = {f32: 1e-6, f16: 1e-3, bf16: 8e-3}.get(DType.of(wanted.dtype), 0)
            wanted, found = wanted.astype(np.float64), found.astype(np.float64)
            np.testing.assert_allclose(found, wanted, rtol=0, atol=tolerance * abs(wanted).max())
