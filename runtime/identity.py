"""What makes a diagram the one that it is, as facts that can be saved and compared one by one."""

from __future__ import annotations

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ..compiler.expr import Array
from ..graph.declarations import File
from ..graph.diagram import Diagram
from ..graph.netlist import Netlist
from ..graph.subsystem import Subsystem
from ..graph.values import Sparse

UNSET, MOST_SHOWN = "not set", 3


@dataclass
class Facts:
    """`texts` says what each thing is. Those in `defaults` were left unsaid by the diagram's author."""

    texts: dict[str, str] = field(default_factory=dict)
    defaults: set[str] = field(default_factory=set)

    def differences(self, saved: Mapping[str, str]) -> str:
        """In words, or empty. A default that `saved` lacks belongs to a parameter that is newer than it."""
        found = [
            _difference(name, saved.get(name), self.texts.get(name))
            for name in {**saved, **self.texts}
            if saved.get(name) != self.texts.get(name) and (name in saved or name not in self.defaults)
        ]
        found.sort(key=lambda text: not text.startswith("block "))
        more = [f"and {len(found) - MOST_SHOWN} more"] if len(found) > MOST_SHOWN else []
        return "; ".join(found[:MOST_SHOWN] + more)


def _difference(name: str, there: str | None, here: str | None) -> str:
    if there is None or here is None:
        return f"{name:.100} is only {'here' if there is None else 'there'}"
    # Of long texts, such as equations, show where they part.
    same = next(
        (i for i, (a, b) in enumerate(zip(there, here, strict=False)) if a != b), min(len(there), len(here))
    )
    there, here = (text if same < 60 else f"...{text[same - 30 :]}" for text in (there, here))
    return f"{name} is {there:.100} there, but {here:.100} here"


def facts_of(diagram: Diagram, netlist: Netlist, changes: Mapping[str, Any]) -> Facts:
    """Only what a user wrote or set counts, and no file's path, so facts outlast versions and machines."""
    facts = Facts()
    _describe(diagram, "", changes, facts)
    # A block's own declarations cover all its numbers, but for those that it loads.
    for name, value in netlist.values.items():
        if not name.startswith("clock "):
            facts.texts[name] = text_of(value)
    return facts


def _describe(diagram: Diagram, prefix: str, changes: Mapping[str, Any], facts: Facts) -> None:
    texts = facts.texts
    for name, value in diagram.parameters.items():
        texts.setdefault(prefix + name, text_of(changes.get(prefix + name, value)))
    for name, port in diagram.outputs.items():
        texts[f"the output {prefix}{name}"] = str(port)
    for name, block in diagram.blocks.items():
        path = prefix + name
        texts[f"block '{path}'"] = type(block).__name__
        for parameter, value in block.scope.items():
            key = f"{path}.{parameter}"
            # What a file holds shows in the values, and a mapping's numbers each have a name of their own.
            if not isinstance(block.declared.get(parameter), File) and not isinstance(value, dict):
                texts[key] = text_of(changes.get(key, value))
            if parameter not in block.given and key not in changes and parameter in block.class_declarations:
                facts.defaults.add(key)
        if isinstance(block, Subsystem):
            _describe(block.inner, f"{path}.", changes, facts)
    for target, source in diagram.wires.items():
        texts[f"the wire to {prefix}{target}"] = f"from {prefix}{source}"


def text_of(value: Any) -> str:
    if isinstance(value, Sparse):
        pattern = value.pattern
        return (
            f"a sparse matrix of shape {value.shape} {digest(pattern.rows, pattern.columns, value.entries)}"
        )
    if isinstance(value, int | float | np.number | np.ndarray) and not isinstance(value, bool):
        array = np.asarray(value, float)
        return str(array.tolist()) if array.size <= 4 else f"an array of shape {array.shape} {digest(array)}"
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(text_of, value))}]"
    if isinstance(value, str | bool):
        return repr(value)
    return UNSET if value is None else getattr(value, "__name__", type(value).__name__)


def digest(*arrays: Array) -> str:
    hashed = hashlib.blake2b(digest_size=8)
    for array in arrays:
        hashed.update(np.ascontiguousarray(array, "<f8").data)
    return f"#{hashed.hexdigest()}"
