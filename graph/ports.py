"""Handles on the blocks and ports of a diagram. Arithmetic on them adds ordinary blocks."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from ..errors import DiagramError, suggest
from .addresses import Address
from .functions import FUNCTIONS
from .registry import block_type

if TYPE_CHECKING:
    from .diagram import Diagram

_SYMBOLS = {
    "divide": "/",
    "power": "**",
    "remainder": "%",
    "matmul": "@",
    "less": "<",
    "less_equal": "<=",
    "greater": ">",
    "greater_equal": ">=",
    "bitwise_and": "&",
    "bitwise_or": "|",
}


def _operator(name: str, *, swapped: bool = False) -> Callable[[Port, Any], Port]:
    return lambda self, other: _combine(self, name, (other, self) if swapped else (self, other))


class Port:
    """A block, whose ports are its attributes, or one port. A block alone stands for its main port."""

    def __init__(self, diagram: Diagram, address: Address) -> None:
        # Underscores leave every plain name free for a port.
        self._diagram, self._address = diagram, address

    def __getattr__(self, port: str) -> Port:
        if port.startswith("_"):
            raise AttributeError(port)
        name = self._address.path
        ports = self._diagram.blocks[name].declared if name in self._diagram.blocks else {}
        if port not in ports:
            raise NoSuchPort(f"there is no port '{name}.{port}'. {suggest(port, ports)}")
        return Port(self._diagram, Address(f"{name}.{port}"))

    def __getitem__(self, key: Any) -> Port:
        return Port(self._diagram, self._diagram.output(self).indexed(key))

    def __str__(self) -> str:
        return str(self._address)

    def __repr__(self) -> str:
        return f"<port {self}>"

    def __bool__(self) -> bool:
        raise DiagramError(f"Python's if cannot look at the port {self}. Use np.where(condition, a, b)")

    def __array__(self, *args: Any, **keywords: Any) -> Any:
        raise DiagramError(f"{self} is a port, not a value. Wire it, as in d.add(name, Gain(), k=port)")

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *operands: Any, **keywords: Any) -> Any:
        return (
            _combine(self, ufunc.__name__, operands)
            if method == "__call__" and not keywords
            else NotImplemented
        )

    def __array_function__(self, function: Any, types: Any, operands: Any, keywords: Any) -> Any:
        return NotImplemented if keywords else _combine(self, function.__name__, operands)

    def __neg__(self) -> Port:
        return self * -1

    def __abs__(self) -> Port:
        return _combine(self, "abs", (self,))

    __iter__ = None
    __add__, __radd__ = _operator("add"), _operator("add", swapped=True)
    __sub__, __rsub__ = _operator("subtract"), _operator("subtract", swapped=True)
    __mul__, __rmul__ = _operator("multiply"), _operator("multiply", swapped=True)
    __truediv__, __rtruediv__ = _operator("divide"), _operator("divide", swapped=True)
    __pow__, __rpow__ = _operator("power"), _operator("power", swapped=True)
    __matmul__, __rmatmul__ = _operator("matmul"), _operator("matmul", swapped=True)
    __mod__, __and__, __or__ = _operator("remainder"), _operator("bitwise_and"), _operator("bitwise_or")
    __lt__, __le__ = _operator("less"), _operator("less_equal")
    __gt__, __ge__ = _operator("greater"), _operator("greater_equal")


class NoSuchPort(DiagramError, AttributeError):
    pass


def owner(port: Port) -> Diagram:
    return port._diagram


def _combine(port: Port, operation: str, operands: tuple[Any, ...]) -> Port:
    """Operands that are not ports are values: numbers, or expressions over the diagram's parameters."""
    diagram = owner(port)

    def add(type_name: str, wires: dict[str, Any], **given: Any) -> Port:
        return diagram.add(None, block_type(type_name)(**given), **wires)

    first, last = operands[0], operands[-1]
    if operation in ("add", "subtract"):
        x1, x2 = (x if isinstance(x, Port) else add("Constant", {}, value=x) for x in operands)
        return add("Sum", {"x1": x1, "x2": x2}, signs="++" if operation == "add" else "+-")
    if operation == "multiply":
        x, k = (first, last) if isinstance(first, Port) else (last, first)
        return add("Gain", {"x": x, "k": k}) if isinstance(k, Port) else add("Gain", {"x": x}, k=k)
    if operation == "matmul" and not isinstance(first, Port):
        return add("Weights", {"x": last}, matrix=first)
    if operation not in _SYMBOLS and operation not in FUNCTIONS:
        raise DiagramError(
            f"np.{operation} does not take ports. Use an Equations block, or a block of your own"
        )
    named = dict(zip("abcdefgh", operands, strict=False))
    text = f"a {_SYMBOLS[operation]} b" if operation in _SYMBOLS else f"{operation}({', '.join(named)})"
    wires = {name: x for name, x in named.items() if isinstance(x, Port)}
    values = {name: x for name, x in named.items() if name not in wires}
    return add("Equations", wires, equations=[f"y = {text}"], inputs=list(wires), parameters=values)
