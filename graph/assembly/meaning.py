"""Makes a wired model say what its author meant, or refuses it."""

from ..model import Model
from .bits import with_bits_checked
from .equality import with_equalities_resolved
from .rounding import with_rounding_forgiven


def as_meant(model: Model) -> Model:
    return with_rounding_forgiven(with_equalities_resolved(with_bits_checked(model)))
