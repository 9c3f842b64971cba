"""Writes LLVM's text form, with Python operators for its instructions.

Text is several times quicker to write than llvmlite's object model, and compile time is felt.
"""

from __future__ import annotations

import struct
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

BITS = {"double": 64, "i64": 64, "i32": 32, "i16": 16, "i8": 8, "i1": 1}
# In instructions. Only a long function has its blocks cut short.
LONG_FUNCTION, LONGEST_BLOCK = 4000, 300
TYPES = {float: "double", int: "i64", bool: "i1"}
# The host sees the low byte. A plain 1 would cost LLVM two instructions instead of one.
TRUE_WORD = 0x101


def vector_type(element: str, lanes: int) -> str:
    return element if lanes == 1 else f"<{lanes} x {element}>"


def power_of_two(lanes: int) -> int:
    """LLVM takes a vector of any other length apart, to reduce it or to carry it across a branch."""
    return 1 << (lanes - 1).bit_length()


def _literal(value: Any, element: str) -> str:
    if element == "double":
        return "0x" + struct.pack(">d", value).hex()
    return str(bool(value)).lower() if element == "i1" else str(int(value))


def _binary(for_floats: str, for_ints: str, *, swapped: bool = False) -> Callable[[Value, Any], Value]:
    def method(self: Value, other: Any) -> Value:
        a, b = self.code.alike(other, self) if swapped else self.code.alike(self, other)
        instruction = for_floats if a.element == "double" else for_ints
        return self.code.emit(
            "i1" if "cmp" in instruction else a.element, a.lanes, f"{instruction} {a}, {b.text}"
        )

    return method


class Value:
    """A scalar or a vector of `lanes` elements. Scalars and Python numbers spread to fit vectors."""

    __slots__ = ("code", "element", "lanes", "text")

    def __init__(self, code: Code, element: str, lanes: int, text: str) -> None:
        self.code, self.element, self.lanes, self.text = code, element, lanes, text

    @property
    def type(self) -> str:
        return vector_type(self.element, self.lanes)

    @property
    def suffix(self) -> str:
        """How the names of intrinsics spell this type."""
        element = {"double": "f64", "ptr": "p0"}.get(self.element, self.element)
        return element if self.lanes == 1 else f"v{self.lanes}{element}"

    def __str__(self) -> str:
        return f"{self.type} {self.text}"

    __add__ = __radd__ = _binary("fadd", "add")
    __mul__ = __rmul__ = _binary("fmul", "mul")
    __sub__, __rsub__ = _binary("fsub", "sub"), _binary("fsub", "sub", swapped=True)
    __truediv__, __rtruediv__ = _binary("fdiv", "sdiv"), _binary("fdiv", "sdiv", swapped=True)
    __and__, __or__, __xor__ = _binary("", "and"), _binary("", "or"), _binary("", "xor")
    __lshift__, __rshift__ = _binary("", "shl"), _binary("", "lshr")
    __lt__, __gt__ = _binary("fcmp olt", "icmp slt"), _binary("fcmp ogt", "icmp sgt")
    __le__, __ge__ = _binary("fcmp ole", "icmp sle"), _binary("fcmp oge", "icmp sge")
    equals, differs = _binary("fcmp oeq", "icmp eq"), _binary("fcmp une", "icmp ne")

    def __neg__(self) -> Value:
        return self.code.emit("double", self.lanes, f"fneg {self}") if self.element == "double" else 0 - self

    def __invert__(self) -> Value:
        return self ^ True

    def __abs__(self) -> Value:
        return self.code.intrinsic("fabs", self)

    def is_nan(self) -> Value:
        return self.differs(self)

    def _retyped(self, element: str, instruction: str, lanes: int | None = None) -> Value:
        lanes = lanes or self.lanes
        return self.code.emit(element, lanes, f"{instruction} {self} to {vector_type(element, lanes)}")

    def to(self, element: str) -> Value:
        """The same number in another type. Integers narrower than 64 bits are unsigned."""
        if element == self.element:
            return self
        if element == "double":
            return (
                self.code.select(self, 1.0, 0.0) if self.element == "i1" else self._retyped(element, "sitofp")
            )
        if self.element == "double":
            # Out of range the result is arbitrary, and `freeze` keeps it from being undefined.
            return self.code.emit(element, self.lanes, f"freeze {self._retyped(element, 'fptosi')}")
        return self._retyped(element, "zext" if BITS[element] > BITS[self.element] else "trunc")

    def bits_as(self, element: str) -> Value:
        return self._retyped(element, "bitcast")

    def spread(self, lanes: int) -> Value:
        return self if lanes == self.lanes else self.shuffle([0] * lanes)

    def shuffle(self, picks: Iterable[int], other: Value | None = None) -> Value:
        """Elements of this vector, followed by those of `other`, in a new order."""
        code, picks = self.code, list(picks)
        if picks == list(range(self.lanes)):
            return self
        if len(picks) == 1:
            source, pick = (
                (other, picks[0] - self.lanes) if other and picks[0] >= self.lanes else (self, picks[0])
            )
            return code.emit(self.element, 1, f"extractelement {source}, i32 {pick}")
        first = self
        if self.lanes == 1:
            first = code.undefined(self.element, len(picks)).inserted(self, 0)
        second = other or code.undefined(self.element, first.lanes)
        return code.emit(
            self.element, len(picks), f"shufflevector {first}, {second}, {code.table(picks, 'i32')}"
        )

    def inserted(self, scalar: Value, lane: int) -> Value:
        return self.code.emit(self.element, self.lanes, f"insertelement {self}, {scalar}, i32 {lane}")

    def as_bits(self) -> Value:
        """A boolean vector as an integer with a bit for each lane."""
        bits = self._retyped(f"i{self.lanes}", "bitcast", lanes=1)
        return bits if self.lanes == 64 else bits._retyped("i64", "zext")

    def across(self, op: str) -> Value:
        """Whether all lanes of a boolean vector hold, for "and", or any of them, for "or"."""
        if self.lanes == 1:
            return self
        bits = self._retyped(f"i{self.lanes}", "bitcast", lanes=1)
        return bits.equals(-1) if op == "and" else bits.differs(0)


@dataclass(frozen=True)
class Pointer:
    """The address of an element, or a vector of addresses. A boolean is the lowest bit of a word."""

    address: Value
    element: str

    @property
    def stored(self) -> str:
        return "i64" if self.element == "i1" else self.element

    def __add__(self, offset: Value | int) -> Pointer:
        code = self.address.code
        if not isinstance(offset, Value):
            if not offset:
                return self
            offset = code.constant(offset, "i64")
        lanes = max(offset.lanes, self.address.lanes)
        return Pointer(
            code.emit("ptr", lanes, f"getelementptr {self.stored}, {self.address}, {offset}"), self.element
        )

    def of(self, element: str) -> Pointer:
        return Pointer(self.address, element)

    def __getitem__(self, offset: Value | int) -> Value:
        return (self + offset).load()

    def __setitem__(self, offset: Value | int, value: Value | float) -> None:
        (self + offset).store(
            value if isinstance(value, Value) else self.address.code.constant(value, self.element)
        )

    def load(self, lanes: int = 1, mask: Value | None = None) -> Value:
        """Consecutive elements, or for a vector of addresses one from each that `mask` allows."""
        code, address = self.address.code, self.address
        if address.lanes == 1:
            value = code.emit(
                self.stored, lanes, f"load {vector_type(self.stored, lanes)}, {address}, align 1"
            )
        else:
            blank = code.constant(0, self.stored, address.lanes)
            name = f"llvm.masked.gather.{blank.suffix}.{address.suffix}"
            value = code.call(name, self.stored, blank.lanes, address, self._mask(mask, blank.lanes), blank)
        return (value & 1).differs(0) if self.element == "i1" else value

    def store(self, value: Value, mask: Value | None = None) -> None:
        code, address = self.address.code, self.address
        if self.element == "i1":
            value = code.select(value, TRUE_WORD, 0)
        if address.lanes > 1:
            value = value.spread(address.lanes)
            name = f"llvm.masked.scatter.{value.suffix}.{address.suffix}"
            code.call(name, "void", 1, value, address, self._mask(mask, value.lanes))
        elif mask is None:
            code.line(f"store {value}, {address}, align 1")
        elif mask.lanes == 1:
            with code.if_(mask):
                self.of(self.stored).store(value)
        else:
            code.call(f"llvm.masked.store.{value.suffix}.p0", "void", 1, value, address, mask)

    def _mask(self, mask: Value | None, lanes: int) -> Value:
        return mask.spread(lanes) if mask else self.address.code.constant(True, "i1", lanes)


@dataclass(frozen=True)
class Cell:
    """A mutable value, which LLVM keeps in registers."""

    address: Value
    element: str
    lanes: int

    @property
    def type(self) -> str:
        return vector_type(self.element, power_of_two(self.lanes))

    def get(self) -> Value:
        whole = self.address.code.emit(
            self.element, power_of_two(self.lanes), f"load {self.type}, {self.address}"
        )
        return whole.shuffle(range(self.lanes))

    def set(self, value: Value | float) -> None:
        code = self.address.code
        value = (
            value.spread(self.lanes)
            if isinstance(value, Value)
            else code.constant(value, self.element, self.lanes)
        )
        padded = value.shuffle(min(i, self.lanes) for i in range(power_of_two(self.lanes)))
        code.line(f"store {padded}, {self.address}")


class Code:
    """One function being written. `workspace(count)` lends it room for that many floats."""

    workspace: Callable[[int], Pointer]

    def __init__(self, definitions: dict[str, str], width: int) -> None:
        # What else the module needs, by name: declarations and helper functions.
        self.definitions, self.width = definitions, width
        self.allocations: list[str] = []
        self.lines: list[str] = []
        self.count = self._block_start = 0

    def text(self, heading: str) -> str:
        return "\n".join([f"define {heading} {{", *self.allocations, *self.lines, "ret void\n}"])

    def line(self, text: str) -> None:
        self.lines.append(text)

    def name(self) -> str:
        self.count += 1
        return f"v{self.count}"

    def emit(self, element: str, lanes: int, instruction: str) -> Value:
        result = "%" + self.name()
        self.lines.append(f"{result} = {instruction}")
        if self.count > LONG_FUNCTION and self.count - self._block_start > LONGEST_BLOCK:
            self._break_block()
        return Value(self, element, lanes, result)

    def _break_block(self) -> None:
        """LLVM's time grows faster than a block's length, and it would undo a plain jump."""
        self._block_start = self.count
        with self.if_(self.emit("i1", 1, "icmp eq ptr %scratch, null")):
            self.line("ret void\n" + self.name() + ":")

    def argument(self, name: str, element: str) -> Value:
        return Value(self, element, 1, "%" + name)

    def constant(self, value: Any, element: str, lanes: int = 1) -> Value:
        literal = _literal(value, element)
        return Value(self, element, lanes, literal if lanes == 1 else f"splat ({element} {literal})")

    def table(self, values: Iterable[Any], element: str) -> Value:
        values = list(values)
        if len(values) == 1:
            return self.constant(values[0], element)
        return Value(
            self, element, len(values), f"<{', '.join(f'{element} {_literal(v, element)}' for v in values)}>"
        )

    def undefined(self, element: str, lanes: int) -> Value:
        return Value(self, element, lanes, "poison")

    def alike(self, *operands: Any, lanes: int = 1) -> list[Value]:
        values = [operand for operand in operands if isinstance(operand, Value)]
        lanes = max([lanes, *(value.lanes for value in values)])
        element = values[0].element if values else TYPES[type(operands[0])]
        return [
            o.spread(lanes) if isinstance(o, Value) else self.constant(o, element, lanes) for o in operands
        ]

    def select(self, condition: Value, yes: Value | float, no: Value | float) -> Value:
        a, b = self.alike(yes, no, lanes=condition.lanes)
        return self.emit(a.element, a.lanes, f"select {condition}, {a}, {b}")

    def call(self, name: str, element: str, lanes: int, *args: Value) -> Value:
        returned = vector_type(element, lanes)
        self.definitions[name] = f"declare {returned} @{name}({', '.join(arg.type for arg in args)})"
        instruction = f"call {returned} @{name}({', '.join(map(str, args))})"
        if element != "void":
            return self.emit(element, lanes, instruction)
        self.line(instruction)
        return self.undefined(element, 1)

    def intrinsic(self, name: str, *operands: Value | float) -> Value:
        first, *others = self.alike(*operands)
        return self.call(f"llvm.{name}.{first.suffix}", first.element, first.lanes, first, *others)

    def cell(self, initial: Value | float | None, element: str, lanes: int = 1) -> Cell:
        address = Value(self, "ptr", 1, "%" + self.name())
        cell = Cell(address, element, lanes)
        self.allocations.append(f"{address.text} = alloca {cell.type}")
        if initial is not None:
            cell.set(initial)
        return cell

    def spilled(self, vector: Value) -> Pointer:
        """A copy on the stack, for a loop over its lanes. Code for each lane would take long to compile."""
        copy = self.cell(vector, vector.element, vector.lanes)
        return Pointer(copy.address, vector.element)

    def _branch(self, condition: Value, yes: str, no: str, then: str) -> None:
        self._block_start = self.count
        self.line(f"br {condition}, label %{yes}, label %{no}\n{then}:")

    @contextmanager
    def if_(self, condition: Value) -> Iterator[None]:
        inside, after = self.name(), self.name()
        self._branch(condition, inside, after, then=inside)
        yield
        self.line(f"br label %{after}\n{after}:")

    @contextmanager
    def while_(self, condition: Callable[[], Value], *, at_least_once: bool = False) -> Iterator[None]:
        inside, after = self.name(), self.name()
        if at_least_once:
            self.line(f"br label %{inside}\n{inside}:")
        else:
            self._branch(condition(), inside, after, then=inside)
        yield
        self._branch(condition(), inside, after, then=after)

    @contextmanager
    def range(self, *bounds: Value | int, step: int = 1) -> Iterator[Value]:
        start, stop = (0, *bounds)[-2:]
        counter = self.cell(start, "i64")
        certain = isinstance(start, int) and isinstance(stop, int) and start < stop
        with self.while_(lambda: counter.get() < stop, at_least_once=certain):
            index = counter.get()
            yield index
            counter.set(index + step)
