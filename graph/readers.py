"""Reads arrays from the files that diagrams name."""

from pathlib import Path
from typing import Any

import numpy as np

from ..errors import DiagramError


def read_array(path: Path) -> Any:
    """A NumPy array or a SciPy sparse matrix."""
    try:
        if path.suffix.lower() == ".npz":
            from scipy.sparse import load_npz

            return load_npz(path)
        return np.load(path, allow_pickle=False)
    except (OSError, ValueError) as error:
        raise DiagramError(f"cannot read {path}: {error}") from None
