"""`python -m streampr` is the `streampr` command."""

from streampr.cli import main

main()
