"""Passes over the layers of a whole network."""

from tfc.lowering.networks.layout import choose_layout
from tfc.lowering.networks.quantised import form_integer_products

__all__ = ["choose_layout", "form_integer_products"]
