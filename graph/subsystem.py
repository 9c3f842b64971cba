"""A diagram as a block of another. Flattening replaces it by its parts, so it has no equations."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from ..errors import DiagramError
from .block import Block, Declarations
from .declarations import File, Input, Output, Parameter
from .diagram import Diagram


@dataclass(eq=False)
class DiagramOption(File):
    def convert(self, value: Any) -> Any:
        if isinstance(value, dict):
            return Diagram.from_dict(value)
        return value.snapshot() if isinstance(value, Diagram) else super().convert(value)


class Subsystem(Block):
    """A diagram used as a block. Other keys set its parameters, and `n` makes independent copies."""

    diagram = DiagramOption("A diagram with inputs and outputs, or the path of its file.")

    @cached_property
    def inner(self) -> Diagram:
        from .files import load_file

        diagram: Diagram = load_file(self.diagram) if isinstance(self.diagram, Path) else self.diagram
        return diagram

    def more_declarations(self) -> Declarations:
        inner = self.inner
        declared: Declarations = {name: Parameter("", value) for name, value in inner.parameters.items()}
        for names, kind in ((inner.inputs, Input), (inner.outputs, Output)):
            for name in names:
                if name in declared:
                    raise DiagramError(
                        f"'{name}' names two of its parameters, inputs and outputs. Rename one"
                    )
                declared[name] = kind()
        for name in declared:
            if name == "type" or name in self.class_declarations:
                raise DiagramError(f"'{name}' is reserved in a subsystem. Rename it inside")
        return declared
