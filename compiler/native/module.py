"""An LLVM module with a function for each body that is entered or called."""

from collections import Counter
from collections.abc import Collection, Iterator
from functools import partial

from ..expr import Expr, Role, Variable
from ..layout import ALIGNMENT, Layout, round_up
from ..program import Assign, Body, Branch, Call, Statement, statements_in, variables_of
from .assignment import AssignmentWriter
from .code import TYPES, Cell, Code, Pointer, Value
from .places import Place
from .threads import DRIVER

REGIONS = ("own", "shared", "scratch")
ARGUMENTS = ", ".join(f"ptr noalias %{region}" for region in REGIONS)
# With more variables than this in registers, LLVM only spills them again, and slowly.
MOST_IN_REGISTERS = 100


def _own_statements(body: Body) -> Iterator[Statement]:
    for statement in body:
        yield statement
        if isinstance(statement, Branch):
            yield from _own_statements(statement.body)


def _own_variables(body: Body) -> dict[Variable, None]:
    """The variables that a body touches itself, rather than through calls."""
    found: dict[Variable, None] = {}
    for statement in _own_statements(body):
        if isinstance(statement, Assign):
            found.update(variables_of([statement]))
        elif isinstance(statement, Branch):
            found[statement.flag] = None
    return found


def write_module(entries: dict[str, Body], fragments: Collection[str], layout: Layout) -> str:
    """`fragments` names the entries that are pieces of an interpreted program, which sees their locals."""
    statements = (s for body in entries.values() for s in statements_in(body))
    calls = {
        call: f"body{i}" for i, call in enumerate(dict.fromkeys(s for s in statements if isinstance(s, Call)))
    }
    bodies = entries | {name: call.body for call, name in calls.items()}
    users = Counter(variable for body in bodies.values() for variable in _own_variables(body))
    users.update(result for call in calls for result in call.results)
    private = {variable for variable, count in users.items() if count == 1 and variable.role is Role.LOCAL}

    definitions = {"drive": DRIVER}
    temporaries = round_up(layout.sizes["scratch"], ALIGNMENT)
    functions = []
    for name, body in bodies.items():
        writer = FunctionWriter(Code(definitions, layout.width), layout, temporaries, calls)
        is_entry = name in entries and name not in fragments
        writer.write_function(body, set() if name in fragments else private, is_entry=is_entry)
        functions.append(writer.code.text(f'void @"{name}"({ARGUMENTS}) nounwind'))
    return "\n\n".join([*functions, *definitions.values()])


class FunctionWriter:
    def __init__(self, code: Code, layout: Layout, temporaries: int, calls: dict[Call, str]) -> None:
        self.code, self.layout, self.temporaries, self.calls = code, layout, temporaries, calls
        self.cells: dict[Expr, Cell] = {}

    def write_function(self, body: Body, private: set[Variable], *, is_entry: bool) -> None:
        own = list(_own_statements(body))
        called = variables_of(s for s in own if isinstance(s, Call))
        effects = [effect for s in own if isinstance(s, Assign) for effect in s.effects]
        candidates = dict.fromkeys(
            variable
            for effect in effects
            for variable in effect.targets
            if variable not in called and variable.row_axis is None and variable.role is not Role.BUFFER
            if self.layout.is_small(variable) and (len(effect.targets) == 1)
        )
        borrowed = [variable for variable in candidates if variable not in private]
        has_loop = any(isinstance(s, Branch) and s.repeats for s in own)
        if len(borrowed) > MOST_IN_REGISTERS or not has_loop:
            borrowed = []
        for variable in (*filter(private.__contains__, candidates), *borrowed):
            initial = 0 if variable in private else self.read(variable)
            self.cells[variable] = self.code.cell(initial, TYPES[variable.kind], variable.size)
        self._write_body(body, is_repeated=not (is_entry and has_loop))
        for variable in borrowed:
            self.write(variable, self.cells.pop(variable).get())

    def _write_body(self, body: Body, *, is_repeated: bool) -> None:
        for statement in body:
            match statement:
                case Assign():
                    AssignmentWriter(self, statement, is_repeated=is_repeated).write()
                case Branch(flag=flag):
                    holds = partial(self.read, flag)
                    with self.code.while_(holds) if statement.repeats else self.code.if_(holds()):
                        self._write_body(statement.body, is_repeated=is_repeated or statement.repeats)
                case Call():
                    self.code.line(f"call void @{self.calls[statement]}({ARGUMENTS})")

    def read(self, variable: Variable) -> Value:
        if variable in self.cells:
            return self.cells[variable].get()
        return self._in_memory(variable).load(variable.shape)

    def write(self, variable: Variable, value: Value) -> None:
        if variable in self.cells:
            self.cells[variable].set(value)
        else:
            self._in_memory(variable).store(variable.shape, value)

    def locate(self, leaf: Expr) -> Place | None:
        """Where a variable or constant is in memory, unless it is kept in registers."""
        return None if leaf in self.cells else self._in_memory(leaf)

    def temporary(self, offset: int, size: int, element: str) -> Pointer:
        sizes = self.layout.sizes
        sizes["scratch"] = max(sizes["scratch"], self.temporaries + offset + size)
        return self._address("scratch", self.temporaries + offset, element)

    def _in_memory(self, leaf: Expr) -> Place:
        slot = self.layout.slots.get(leaf) or self.layout.add(leaf, "shared")
        return Place(self._address(slot.region, slot.offset, TYPES[leaf.kind]), slot.strides, slot.padded)

    def _address(self, region: str, offset: int, element: str) -> Pointer:
        return (Pointer(self.code.argument(region, "ptr"), "i8") + offset).of(element)
