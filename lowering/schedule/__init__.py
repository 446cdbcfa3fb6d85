"""Decides how fused kernels run: which are products, which operands are packed, and which kernels run together."""

from tfc.lowering.schedule.caching import cache_weights
from tfc.lowering.schedule.grouping import group_kernels
from tfc.lowering.schedule.packing import pack_operands
from tfc.lowering.schedule.products import form_products
from tfc.lowering.schedule.undoing import unschedule

__all__ = ["cache_weights", "form_products", "group_kernels", "pack_operands", "unschedule"]
