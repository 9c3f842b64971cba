"""Blocks that compute the same thing share one formula, whose origin names only the first of them."""

import math
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field

import networkx as nx

from ..compiler.expr import Expr


@dataclass
class Twins:
    """`others` are the later blocks, by origin and operation. `wires` lead from one origin to another."""

    others: dict[tuple[str, str], dict[str, None]] = field(default_factory=lambda: defaultdict(dict))
    wires: list[tuple[str, str]] = field(default_factory=list)

    def add(self, origin: str, computed: Iterable[Expr]) -> None:
        for expr in computed:
            if expr.origin and expr.origin != origin:
                self.others[expr.origin, expr.op][origin] = None

    def to_blame(self, origin: str, op: str, readers: Sequence[str], harmed: Collection[str]) -> str:
        """The twin that leads to a `harmed` block, and is fewest wires away from the `readers` of a value."""
        if (origin, op) not in self.others:
            return origin
        graph = nx.DiGraph(self.wires)

        def remoteness(twin: str) -> list[float]:
            lengths = nx.single_source_shortest_path_length(graph, twin) if twin in graph else {twin: 0}
            to_harm = min((lengths.get(block, math.inf) for block in harmed), default=0)
            return [to_harm == math.inf, *(lengths.get(reader, math.inf) for reader in readers), to_harm]

        return min([origin, *self.others[origin, op]], key=remoteness)
