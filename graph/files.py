"""The JSON form of a diagram."""

import json
import os
from collections import Counter
from collections.abc import Mapping
from contextvars import ContextVar
from pathlib import Path
from typing import Any

import msgspec

from ..errors import DiagramError, suggest, within
from ..writing import replacing
from .block import Block
from .declarations import File
from .diagram import FORMAT_VERSION, Diagram
from .ports import Port
from .registry import block_type
from .values import as_json

SHIPPED = Path(__file__).parent.parent / "diagrams"


class Skeleton(msgspec.Struct, kw_only=True):
    """The top level of a file. Blocks and settings check their own contents."""

    version: int
    name: str = ""
    description: str = ""
    parameters: dict[str, Any] = {}
    inputs: list[str] = []
    blocks: dict[str, Any]
    wires: list[tuple[str, str]] = []
    outputs: dict[str, str] = {}
    run: dict[str, Any] = {}
    plot: Any = None


def shipped() -> dict[str, Path]:
    return {path.stem: path for path in sorted(SHIPPED.glob("*.json"))}


def load(source: str | os.PathLike[str]) -> Diagram:
    """The diagram in a file, or the shipped diagram of that name."""
    path = Path(source)
    if not os.path.isfile(path) and not path.suffix:
        if str(source) not in shipped():
            raise DiagramError(
                f"there is no file or shipped diagram '{source}'. {suggest(source, shipped())}"
            )
        path = shipped()[str(source)]
    return load_file(path)


# The files of one load. Those still being read have no diagram yet.
_reading: ContextVar[dict[str, Diagram | None] | None] = ContextVar("reading", default=None)


def load_file(path: Path) -> Diagram:
    files, key = _reading.get() or {}, os.path.realpath(path)
    token = _reading.set(files)
    try:
        with within(path):
            if key not in files:
                files[key] = None
                files[key] = from_dict(_read_json(path), path.parent)
            diagram = files[key]
            if diagram is None:
                raise DiagramError("this file includes itself")
    finally:
        _reading.reset(token)
    diagram.source = str(path)
    return diagram


def _read_json(path: Path) -> Any:
    def once_each(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        found = dict(pairs)
        if len(found) < len(pairs):
            repeated = Counter(key for key, _ in pairs).most_common(1)[0][0]
            raise DiagramError(f"the key '{repeated}' appears twice in one object. Rename or remove one")
        return found

    try:
        return json.loads(path.read_bytes(), object_pairs_hook=once_each)
    except OSError as error:
        raise DiagramError(f"cannot be read: {error.strerror}") from None
    except json.JSONDecodeError as error:
        raise DiagramError(
            f"line {error.lineno}, column {error.colno} is not valid JSON: {error.msg}"
        ) from None
    except UnicodeDecodeError:
        raise DiagramError("is not Unicode text. Save it as UTF-8") from None
    except RecursionError:
        raise DiagramError("is nested too deeply to be a diagram") from None


def from_dict(description: Any, folder: Path) -> Diagram:
    if not isinstance(description, Mapping):
        raise DiagramError('a diagram is an object, as in {"version": 1, "blocks": {}}')
    if description.get("version", FORMAT_VERSION) == FORMAT_VERSION:
        for key in description:
            if key not in Skeleton.__struct_fields__ and key != "$schema":
                raise DiagramError(
                    f"a diagram has no key '{key}'. {suggest(key, Skeleton.__struct_fields__)}"
                )
    else:
        return Diagram(version=description["version"])
    try:
        fields = msgspec.structs.asdict(msgspec.convert(description, Skeleton))
    except msgspec.ValidationError as error:
        raise DiagramError(str(error)) from None
    fields["parameters"] = _located(fields["parameters"], folder)
    for name, block in fields["blocks"].items():
        with within(f"block '{name}'"):
            fields["blocks"][name] = _located_block(block, folder)
    diagram = Diagram(**fields)
    for name, port in diagram.outputs.items():
        with within(f"output '{name}'"):
            diagram.output(port)
    return diagram


def _located(values: Any, folder: Path) -> Any:
    """`values`, with the path in each {"file": path} made relative to `folder`."""
    if not isinstance(values, Mapping):
        return values
    return {
        key: folder / value if key == "file" and isinstance(value, str) else _located(value, folder)
        for key, value in values.items()
    }


def _located_block(block: Any, folder: Path) -> Any:
    if not isinstance(block, Mapping) or not isinstance(block.get("type"), str):
        return block
    declared, located = block_type(block["type"]).class_declarations, {}
    for key, value in block.items():
        if isinstance(declared.get(key), File) and isinstance(value, str | Mapping):
            located[key] = folder / value if isinstance(value, str) else from_dict(value, folder)
        else:
            located[key] = _located(value, folder)
    return located


def to_dict(diagram: Diagram, folder: Path | None) -> dict[str, Any]:
    description = {
        "version": FORMAT_VERSION,
        "name": diagram.name,
        "description": diagram.description,
        "parameters": as_json(diagram.parameters, folder),
        "inputs": list(diagram.inputs),
        "blocks": {name: _describe(name, block, folder) for name, block in diagram.blocks.items()},
        "wires": [[str(source), target] for target, source in diagram.wires.items()],
        "outputs": {name: str(diagram.output(port)) for name, port in diagram.outputs.items()},
        "run": as_json(diagram.run, folder),
        "plot": diagram.plot,
    }
    return {key: value for key, value in description.items() if value or key == "blocks"}


def _describe(name: str, block: Block, folder: Path | None) -> dict[str, Any]:
    own = type(block)
    with within(f"block '{name}' cannot be saved"):
        if block_type(own.__name__).__module__ != own.__module__:
            raise DiagramError(f"a file would take '{own.__name__}' for another type. Rename your class")
        if any(map(callable, block.given.values())):
            raise DiagramError("a file holds no code. Write the function as an Equations block")
    given = {
        k: to_dict(v, folder) if isinstance(v, Diagram) else as_json(v, folder)
        for k, v in block.given.items()
    }
    return {"type": own.__name__, **given}


def save(diagram: Diagram, path: Path) -> None:
    text = _formatted(to_dict(diagram, Path(os.path.abspath(path)).parent))
    with replacing(path) as temporary:
        temporary.write_text(text + "\n", encoding="utf-8")


def _formatted(value: Any, indent: str = "") -> str:
    """JSON with a line for each block and wire, as a person would lay it out."""

    def unsaved(thing: Any) -> str:
        if isinstance(thing, Port):
            return str(thing)
        raise DiagramError(f"{thing!r} cannot be saved in a diagram's file")

    line, deeper = json.dumps(value, ensure_ascii=False, default=unsaved), indent + "  "
    if indent and len(line) < 100:
        return line
    if isinstance(value, dict):
        items = [
            f"{json.dumps(key, ensure_ascii=False)}: {_formatted(item, deeper)}"
            for key, item in value.items()
        ]
    elif isinstance(value, list) and not isinstance(value[0], int | float):
        items = [_formatted(item, deeper) for item in value]
    else:
        return line
    return f"{line[0]}\n{deeper}" + f",\n{deeper}".join(items) + f"\n{indent}{line[-1]}"
