"""The code of `kernel.product` and `kernel.pack`, on register tiles."""

from tfc.backends.llvm.code import Unit
from tfc.backends.llvm.kernels.frame import Kernel
from tfc.backends.llvm.kernels.products.matrices import build_matrix_product
from tfc.backends.llvm.kernels.products.packing import build_pack
from tfc.backends.llvm.kernels.products.sliding import build_sliding_product
from tfc.dialects.core import Op
from tfc.dialects.kernel import Product

__all__ = ["build_pack", "build_product"]


def build_product(unit: Unit, op: Op) -> Kernel:
    product = Product(op)
    return (build_sliding_product if product.slides else build_matrix_product)(unit, product)
