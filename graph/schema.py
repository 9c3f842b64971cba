"""A JSON Schema of diagram files, made from the declarations, for editors to complete and check."""

from typing import Any

import msgspec

from ..errors import DiagramError
from ..solvers import SOLVERS
from .block import Block, is_settable
from .checks import FORMAT_VERSION
from .data.options import FILE_OPTIONS
from .declarations import REQUIRED, Count, Declaration, File, Option, Parameter, Timing
from .distributions import DISTRIBUTIONS
from .reference import summary
from .registry import block_types
from .subsystem import DiagramOption

Schema = dict[str, Any]

_TEXT, _FLAG = {"type": "string"}, {"type": "boolean"}
_SCALAR = {"type": ["number", "string"]}
_POSITIVE = _SCALAR | {"exclusiveMinimum": 0}
_INTERVAL = {"type": "array", "items": {"type": "number"}, "minItems": 2, "maxItems": 2}
_NAME = {"pattern": r"^[^\x00-\x40\x5b-\x5e`{-\x7f][^\x00-\x2f:-@\x5b-\x5e`{-\x7f]*$"}
_VALUE = {"$ref": "#/$defs/value"}
_BOUNDS = {
    "above": "exclusiveMinimum",
    "at_least": "minimum",
    "below": "exclusiveMaximum",
    "at_most": "maximum",
}


def _object(properties: Schema, *required: str, others: Schema | bool = False) -> Schema:
    return {
        "type": "object",
        "properties": properties,
        "required": [*required],
        "additionalProperties": others,
    }


def _list(items: Schema) -> Schema:
    return {"type": "array", "items": items}


def _named(values: Schema) -> Schema:
    return {"type": "object", "propertyNames": _NAME, "additionalProperties": values}


def _about(description: str, schema: Schema) -> Schema:
    return {"description": description, **schema} if description else schema


_TEXTS = {"anyOf": [_TEXT, _list(_TEXT)]}


def _value() -> Schema:
    options = {key: msgspec.json.schema(kind) for key, kind in FILE_OPTIONS.items()}
    file = _object({"file": _TEXT, **options}, "file")
    indices = _list({"type": "integer", "minimum": 0})
    sparse = {"shape": indices, "rows": indices, "columns": indices, "entries": _list(_SCALAR)}
    common = {"shape": _list(_SCALAR), "seed": _SCALAR, "density": _SCALAR, "diagonal": _FLAG}
    random = [
        _object({"random": {"const": name}, **dict.fromkeys(own, _SCALAR), **common}, "random", "shape")
        for name, own in DISTRIBUTIONS.items()
    ]
    return {"anyOf": [{"$ref": "#/$defs/numbers"}, file, *random, _object(sparse, *sparse)]}


def _option(option: Option) -> Schema:
    match option:
        case DiagramOption():
            return {"anyOf": [_TEXT, {"$ref": "#"}]}
        case File():
            return _TEXT
        case Count():
            return {"type": ["integer", "string"], "minimum": option.at_least}
        case _ if option.choices:
            return {"enum": [*option.choices]}
    own = msgspec.json.schema(option.kind)
    # An option that converts for itself may also take one item in place of a list.
    is_lenient = type(option).convert is not Option.convert and "items" in own
    return {"anyOf": [own, own["items"]]} if is_lenient else own


def _setting(declaration: Declaration[Any]) -> Schema:
    if isinstance(declaration, Option):
        schema = _option(declaration)
    elif isinstance(declaration, Parameter):
        schema = _VALUE | {_BOUNDS[name]: bound for name, bound in declaration.bounds.items()}
    else:
        assert isinstance(declaration, Timing)
        schema = _SCALAR | {"minimum": 0}
    default = declaration.default
    is_plain = isinstance(default, int | str) or (isinstance(default, float) and abs(default) < float("inf"))
    return _about(declaration.doc, schema | {"default": default} if is_plain else schema)


def _names_parameters(block_type: type[Block]) -> bool:
    """Whether a block's options may declare more parameters, which only a block itself can list."""
    if block_type.more_declarations is Block.more_declarations:
        return False
    try:
        return any(map(is_settable, block_type().more_declarations().values()))
    except DiagramError:
        return True


def _block(block_type: type[Block]) -> Schema:
    settable = {name: d for name, d in block_type.class_declarations.items() if is_settable(d)}
    # A parameter with no default may be wired instead, unless it is fixed.
    required = [
        name
        for name, d in settable.items()
        if getattr(d, "default", None) is REQUIRED and getattr(d, "fixed", True)
    ]
    properties = {"type": _about(summary(block_type), {}), **{n: _setting(d) for n, d in settable.items()}}
    return _object(properties, *required, others=_VALUE if _names_parameters(block_type) else False)


def _run() -> Schema:
    return _object(
        {
            "until": _about("The time at which the run ends.", _SCALAR | {"minimum": 0}),
            "solver": {"enum": [*SOLVERS], "default": "auto"},
            "dt": _about("A fixed-step solver's step, and the default interval of recording.", _POSITIVE),
            "rtol": _about("The relative error allowed in a step.", _POSITIVE),
            "atol": _about("The absolute error allowed in a step.", _POSITIVE),
            "max_step": _about("The longest step of a variable-step solver.", _POSITIVE),
            "record": _about("The ports to record.", _TEXTS),
            "record_every": _about("The time between recordings.", _POSITIVE),
            "record_at": _about("The times to record at.", _VALUE),
            "stop": _about("A condition or an event that ends the run.", _TEXT),
            "seed": _about("Decides the numbers that random blocks draw.", {"type": "integer", "minimum": 0}),
            "engine": {"enum": ["compiled", "numpy"], "default": "compiled"},
        }
    )


def _plot() -> Schema:
    panel = {
        **dict.fromkeys(("signals", "legend"), _TEXTS),
        **dict.fromkeys(("label", "x", "x_label"), _TEXT),
        **dict.fromkeys(("log", "scaled"), _FLAG),
        **dict.fromkeys(("range", "times"), _INTERVAL),
        "style": {"enum": ["line", "steps", "raster", "heatmap", "band", "final"]},
    }
    panels = _list({"anyOf": [_object(panel, "signals"), _TEXTS]})
    return _object({"panels": panels, "title": _TEXT, "time_label": _TEXT, "log_time": _FLAG})


def schema() -> Schema:
    """The schema for every block type that is registered or installed."""
    types = dict(sorted(block_types().items()))
    block = {
        **_object({"type": {"enum": [*types]}}, "type", others=True),
        "allOf": [
            {"if": {"properties": {"type": {"const": name}}, "required": ["type"]}, "then": _block(own)}
            for name, own in types.items()
        ],
    }
    keys = {
        "$schema": _TEXT,
        "version": {"const": FORMAT_VERSION},
        "name": _TEXT,
        "description": _TEXT,
        "parameters": _about("Values that expressions can name.", _named(_VALUE)),
        "inputs": _about("The inputs, when this diagram is a block.", _list(_TEXT | _NAME)),
        "blocks": _named({"$ref": "#/$defs/block"}),
        "wires": _about(
            "Pairs of an output and an input.", _list(_list(_TEXT) | {"minItems": 2, "maxItems": 2})
        ),
        "outputs": _about("Each output's name and port, when this diagram is a block.", _named(_TEXT)),
        "run": _run(),
        "plot": _plot(),
    }
    numbers = {
        "type": ["number", "boolean", "string", "array"],
        "items": {"$ref": "#/$defs/numbers"},
        "minItems": 1,
    }
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "title": "Blockwire diagram",
        **_object(keys, "version", "blocks"),
        "$defs": {"block": block, "value": _value(), "numbers": numbers},
    }
