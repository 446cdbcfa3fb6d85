"""`python -m tfc` is the `tfc` command."""

from tfc.cli import main

main(prog_name="tfc")
