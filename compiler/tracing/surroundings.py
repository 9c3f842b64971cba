"""All that a user's code can reach besides its arguments: globals, closures, attributes and files."""

from __future__ import annotations

import dis
import hashlib
import operator
import os
import pickle
import sys
import zlib
from collections import deque
from collections.abc import Callable, Hashable, Iterator, Mapping, MutableMapping
from contextlib import suppress
from functools import cache, cached_property, partial
from numbers import Number
from types import (
    BuiltinFunctionType,
    CellType,
    CodeType,
    FunctionType,
    MethodType,
    ModuleType,
    SimpleNamespace,
)
from typing import Any

import numpy as np

_PACKAGE = __name__.partition(".")[0]
_PLAIN = (Number, np.generic, str, bytes, range, type(None), os.PathLike)
_MISSING = object()
_STORES = ("STORE_GLOBAL", "STORE_DEREF", "STORE_ATTR", "STORE_SUBSCR", "STORE_SLICE")
_CHANGING = {"append", "appendleft", "extend", "insert", "pop", "popleft", "add", "update", "setdefault"}


@cache
def is_users(module: str | None) -> bool:
    """Whether a module is neither Python's, nor ours, nor an installed package's."""
    top = (module or "").partition(".")[0]
    # On a worker, the script that was started is not the one that the function came from.
    if top == "__main__":
        return True
    file = getattr(sys.modules.get(top), "__file__", None) or ""
    is_installed = "site-packages" in file or "dist-packages" in file
    return top != _PACKAGE and top not in sys.stdlib_module_names and not is_installed


def code_in(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from code_in(constant)


@cache
def _names_in(code: CodeType) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """The globals that it names, and all the names that it uses, for attributes too."""
    steps = [step for part in code_in(code) for step in dis.get_instructions(part)]
    names = (name for part in code_in(code) for name in part.co_names)
    return tuple({s.argval: None for s in steps if s.opname.endswith("_GLOBAL")}), tuple(dict.fromkeys(names))


@cache
def _stores(code: CodeType) -> bool:
    return any(step.opname in _STORES for step in dis.get_instructions(code))


class Place:
    """Something that may change, and how it was when it was found. This kind never changes."""

    def __init__(self, name: str, thing: Any) -> None:
        self.name, self.thing = name, thing
        self.saved = self.state()

    def state(self) -> Any:
        return None

    def has_changed(self) -> bool:
        return bool(self.state() != self.saved)

    @property
    def can_be_restored(self) -> bool:
        return True

    def put(self, state: Any) -> None:
        pass

    def parts(self) -> Iterator[tuple[str, Any]]:
        return iter(())

    def text(self) -> str:
        """The same in every process, for the same contents."""
        return _text(self.thing)


class _Items(Place):
    """A list, set or deque."""

    def state(self) -> list[Any]:
        return list(self.thing)

    def has_changed(self) -> bool:
        return len(self.thing) != len(self.saved) or not all(map(operator.is_, self.thing, self.saved))

    def put(self, state: list[Any]) -> None:
        self.thing.clear()
        (self.thing.update if isinstance(self.thing, set) else self.thing.extend)(state)

    def parts(self) -> Iterator[tuple[str, Any]]:
        return ((self.name, item) for item in self._in_order())

    def text(self) -> str:
        return " ".join(map(_text, self._in_order()))

    def _in_order(self) -> list[Any]:
        return sorted(self.saved, key=repr) if isinstance(self.thing, set | frozenset) else list(self.saved)


class _Entries(_Items):
    """A dict."""

    def state(self) -> list[Any]:
        return [part for item in self.thing.items() for part in item]

    def has_changed(self) -> bool:
        return len(state := self.state()) != len(self.saved) or not all(map(operator.is_, state, self.saved))

    def put(self, state: list[Any]) -> None:
        self.thing.clear()
        self.thing.update(dict(zip(state[::2], state[1::2], strict=True)))

    def parts(self) -> Iterator[tuple[str, Any]]:
        for key, value in zip(self.saved[::2], self.saved[1::2], strict=True):
            yield self.name, key
            yield f"{self.name}.{key}" if isinstance(key, str) else self.name, value

    def unchanged(self) -> Iterator[Place]:
        """Settings may share a dict or an object with a count of calls."""
        for key, value in zip(self.saved[::2], self.saved[1::2], strict=True):
            if isinstance(key, str) and self.thing.get(key) is value:
                yield _Name(f"{self.name}.{key}", self.thing, key)


class _Name(Place):
    """An attribute of a module, class or object, or what a closure's cell holds. It may be missing."""

    def __init__(self, name: str, thing: Any, key: str) -> None:
        self.key = key
        super().__init__(name, thing)

    def state(self) -> Any:
        if isinstance(self.thing, Mapping):
            return self.thing.get(self.key, _MISSING)
        with suppress(AttributeError, ValueError):
            return (
                vars(self.thing).get(self.key, _MISSING)
                if isinstance(self.thing, type)
                else getattr(self.thing, self.key)
            )
        return _MISSING

    def has_changed(self) -> bool:
        return self.state() is not self.saved

    def put(self, state: Any) -> None:
        is_mapping = isinstance(self.thing, MutableMapping)
        if state is _MISSING:
            (operator.delitem if is_mapping else delattr)(self.thing, self.key)
        else:
            (operator.setitem if is_mapping else setattr)(self.thing, self.key, state)

    def parts(self) -> Iterator[tuple[str, Any]]:
        return iter(() if self.saved is _MISSING else [(self.name, self.saved)])

    def text(self) -> str:
        return "" if self.saved is _MISSING else _text(self.saved)


class _Numbers(Place):
    """An array. Only a small one is copied, and so can be restored."""

    LARGEST_COPIED = 2**20

    def state(self) -> Hashable:
        array = np.ascontiguousarray(self.thing)
        return (
            array.tobytes() if array.nbytes <= self.LARGEST_COPIED else zlib.crc32(array.view(np.uint8).data)
        )

    @property
    def can_be_restored(self) -> bool:
        return isinstance(self.saved, bytes) and self.thing.flags.writeable

    def put(self, state: bytes) -> None:
        self.thing[...] = np.frombuffer(state, self.thing.dtype).reshape(self.thing.shape)

    def text(self) -> str:
        return f"{self.thing.shape} {hashlib.blake2b(self.thing.tobytes()).hexdigest()}"


class _File(Place):
    def state(self) -> Hashable:
        with suppress(OSError):
            status = os.stat(self.thing)
            return status.st_size, status.st_mtime_ns
        return None

    def text(self) -> str:
        with suppress(OSError), open(self.thing, "rb") as file:
            return hashlib.file_digest(file, "blake2b").hexdigest()
        return ""


class _Foreign(Place):
    """Another package's object, such as a spline. It is known by the arrays that it holds."""

    def text(self) -> str:
        buffers: list[pickle.PickleBuffer] = []
        with suppress(Exception):  # Not everything can be pickled.
            pickle.dumps(self.thing, 5, buffer_callback=buffers.append)
        return " ".join(hashlib.blake2b(buffer.raw()).hexdigest() for buffer in buffers)


def _text(value: Any) -> str:
    if isinstance(value, _PLAIN):
        # A file counts by what it holds, wherever it lies.
        return "a file" if _is_file(value) else repr(value)
    if isinstance(value, CodeType):
        return f"{value.co_code.hex()} {value.co_names}"
    is_named = isinstance(value, type | ModuleType | FunctionType | BuiltinFunctionType | np.ufunc)
    return str(value.__name__ if is_named else type(value).__name__)


def _is_file(value: object) -> bool:
    return isinstance(value, str | os.PathLike) and os.path.isfile(value)


class Surroundings:
    """The places that some functions or classes can reach, as they are now."""

    def __init__(self, *roots: Any) -> None:
        self.places: list[Place] = []
        self._seen: dict[int, Any] = {}
        self._modules: list[ModuleType] = []
        # Wherever it is installed, the module that defines a root is the user's.
        self._homes = {getattr(getattr(root, "func", root), "__module__", None) for root in roots}
        # A module counts only by the attributes that the code names.
        self._names: dict[str, None] = {}
        self._opened: set[tuple[int, str]] = set()
        pending = deque((getattr(root, "__name__", "the function"), root) for root in roots)
        while pending:
            name, value = pending.popleft()
            if id(value) not in self._seen and not isinstance(value, int | float):
                self._seen[id(value)] = value
                self._add(self._places_of(name, value), pending)
            if not pending:
                for module in self._modules:
                    self._add(self._globals(vars(module), vars(module).keys() & self._names.keys()), pending)

    def _follows(self, module: str | None) -> bool:
        return is_users(module) or (module in self._homes and not f"{module}.".startswith(f"{_PACKAGE}."))

    def _add(self, places: Iterator[Place], pending: deque[tuple[str, Any]]) -> None:
        for place in places:
            self.places.append(place)
            pending.extend(place.parts())

    def _globals(self, scope: dict[str, Any], names: Any) -> Iterator[Place]:
        for name in sorted(names):
            if (id(scope), name) not in self._opened:
                self._opened.add((id(scope), name))
                yield _Name(name, scope, name)

    def _places_of(self, name: str, value: Any) -> Iterator[Place]:
        if isinstance(value, _PLAIN):
            if _is_file(value):
                yield _File(f"file {os.path.basename(value)}", value)  # type: ignore[arg-type]
        elif isinstance(value, np.memmap) and value.filename:
            yield _File(name, value.filename)
        elif isinstance(value, np.ndarray):
            yield _Items(name, value.ravel().tolist()) if value.dtype.hasobject else _Numbers(name, value)
        elif isinstance(value, list | tuple | set | frozenset | deque):
            yield _Items(name, value)
        elif isinstance(value, dict):
            yield _Entries(name, value)
        elif isinstance(value, CodeType):
            yield from (Place(name, value), _Items(name, value.co_consts))
        elif isinstance(value, FunctionType):
            yield from self._of_function(value)
        elif isinstance(value, ModuleType):
            self._modules += [value] if is_users(value.__name__) else []
        elif isinstance(value, type):
            if self._follows(value.__module__):
                # Python keeps notes of its own in a class, under names such as __slotnames__.
                keys = [
                    key for key, item in vars(value).items() if callable(item) or not key.startswith("_" * 2)
                ]
                yield from (_Name(f"{value.__name__}.{key}", value, key) for key in keys)
                yield _Items(name, value.__bases__)
        elif wrapped := _wrapped_by(value):
            yield _Items(name, wrapped)
        elif self._follows(type(value).__module__) or isinstance(value, SimpleNamespace):
            yield _Items(name, [type(value)])
            yield _Entries(name, getattr(value, "__dict__", {}))
            slots = (slot for kind in type(value).__mro__ for slot in vars(kind).get("__slots__", ()))
            yield from (_Name(f"{name}.{slot}", value, slot) for slot in slots)
        elif not isinstance(value, np.ufunc) and not type(value).__module__.startswith(_PACKAGE):
            yield _Foreign(name, value)

    def _of_function(self, function: FunctionType) -> Iterator[Place]:
        code, name = function.__code__, function.__name__
        # A package's function may be a decorator's wrapper, which holds the user's.
        if not self._follows(function.__globals__.get("__name__")):
            yield _Items(name, _wrapped_by(function))
            return
        named, used = _names_in(code)
        self._names |= dict.fromkeys(used)
        yield _Items(f"the code of {name}", (code,))
        yield _Items(f"defaults of {name}", (function.__defaults__, function.__kwdefaults__))
        yield _Entries(f"attributes of {name}", vars(function))
        yield from self._globals(function.__globals__, named)
        cells: tuple[CellType, ...] = function.__closure__ or ()
        yield from (
            _Name(free, cell, "cell_contents") for free, cell in zip(code.co_freevars, cells, strict=True)
        )
        self._modules += [sys.modules[name] for name in used if name in sys.modules and is_users(name)]

    @cached_property
    def is_transparent(self) -> bool:
        """Whether every change that matters would show."""
        return not any(isinstance(place, _Foreign) for place in self.places)

    @property
    def may_be_written(self) -> bool:
        """False if the code assigns only to its own variables, and calls nothing that changes a container."""
        return self.names(*_CHANGING) or any(
            _stores(place.thing) for place in self.places if isinstance(place.thing, CodeType)
        )

    def changed(self) -> list[Place]:
        return [place for place in self.places if place.has_changed()]

    def restore(self) -> list[Place]:
        """Undoes every change that it can, and returns where those were."""
        for place in (changed := self._written()):
            place.put(place.saved)
        return changed

    def wind_on(self, call: Callable[[], object], times: int) -> None:
        """Moves each number that every call moves, such as a count, as that many calls would."""
        call()
        states = [(place, place.state()) for place in self._written()]
        call()
        for place, before in states:
            place.put(_wound_on(before, place.state(), times))

    def _written(self) -> list[Place]:
        return [place for place in self.places if place.can_be_restored and place.has_changed()]

    def names(self, *names: str) -> bool:
        """Whether the code uses any of these names, as a global or an attribute."""
        return not self._names.keys().isdisjoint(names)

    def forget_changes(self) -> None:
        """Stops watching what has changed, and its contents, which go by the same name."""
        changed = self.changed()
        names = {place.name for place in changed}
        kept = [part for place in changed if isinstance(place, _Entries) for part in place.unchanged()]
        self.places = [place for place in self.places if place.name not in names] + kept

    def numbers(self) -> set[float]:
        parts = (part for place in self.places for _, part in place.parts())
        return {float(part) for part in parts if isinstance(part, int | float) and abs(part) < 1e300}


def _wound_on(before: Any, now: Any, times: int) -> Any:
    if isinstance(now, list) and isinstance(before, list) and len(now) == len(before) and now is not before:
        return [a if a is b else _wound_on(a, b, times) for a, b in zip(before, now, strict=True)]
    return before + (now - before) * times if {type(before), type(now)} <= {int, float} else now


def _wrapped_by(value: Any) -> list[Any]:
    if isinstance(value, partial):
        return [value.func, value.args, value.keywords]
    if isinstance(value, MethodType):
        return [value.__func__, value.__self__]
    if isinstance(value, BuiltinFunctionType):
        return [value.__self__]
    if isinstance(value, property):
        return [value.fget]
    if isinstance(value, np.vectorize):
        return [value.pyfunc]
    is_wrapper = not is_users(type(value).__module__) and hasattr(value, "__wrapped__")
    return [value.__wrapped__] if is_wrapper else []
