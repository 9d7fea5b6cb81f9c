"""`python -m bnflow_cli` is the `bnflow` command."""

from bnflow_cli.cli import main

main()
