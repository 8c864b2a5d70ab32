"""Brings a model to opset 11 and IR 6, in forms that the toolkit's importer gets right.

The rules are tables of small functions. `up` and `down` hold other opsets' spellings, `expand` newer operators,
and the files in `walk.SAFE_RULES` the importer's faults. `walk` applies them, and holds what is left against
`validity` and `support`.
"""

from pipeline.stages.lower.convert import findings, lower, raise_to_11
from pipeline.stages.lower.walk import Finding

__all__ = ["Finding", "findings", "lower", "raise_to_11"]
