"""`python -m streamhmm` is the `streamhmm` command."""

from streamhmm.cli import main

if __name__ == "__main__":
    main()
