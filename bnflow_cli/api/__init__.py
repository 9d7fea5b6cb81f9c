"""The public functions. `bnflow_cli` offers them by name, and the commands only call them."""
