"""The text form of the IR: a grammar, a parser and a printer that lose nothing."""

from tfc.dialects.core import Module
from tfc.textir.parser import parse
from tfc.textir.printer import print_lines, print_module

__all__ = ["parse", "print_lines", "print_module"]

Module.printer = print_module
Module.parser = parse
