"""Finds a public data set; docs/examples.md says which files each example reads."""

import os
import sys
from pathlib import Path


def data_folder(name: str) -> Path:
    """The subfolder `name` of the script's argument, or else of STREAMHMM_DATA."""
    root = sys.argv[1] if len(sys.argv) > 1 else os.environ.get("STREAMHMM_DATA")
    if not root or not Path(root, name).is_dir():
        sys.exit(f"give the folder that holds {name}/ as an argument, or in STREAMHMM_DATA")
    return Path(root, name)
