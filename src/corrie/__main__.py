"""`python -m corrie` is the `corrie` command."""

from corrie.cli import main

if __name__ == "__main__":
    main(prog_name="corrie")
