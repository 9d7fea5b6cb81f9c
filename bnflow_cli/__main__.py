from bnflow_cli.cli import main

main()
