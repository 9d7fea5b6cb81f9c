"""The public functions, one file to a command. `bnflow_cli` offers them by name, and the commands only call them."""
