"""The core's encoding of a table's numbers, as positions among knots."""

from fastmlp._core import NumberColumn, TableEncoder, soft_clip

__all__ = ["NumberColumn", "TableEncoder", "soft_clip"]
