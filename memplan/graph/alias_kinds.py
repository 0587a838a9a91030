"""The table of the ways in which an output can share bytes with an input of its step."""

from dataclasses import dataclass


@dataclass(frozen=True, eq=False)
class AliasKind:
    """What editing, reading, writing and reporting need to know about one kind of alias."""

    key: str  # the field of `Step` that lists such aliases, and their key in a graph file
    distance: str | None  # the field of `Alias` that says how far apart the two tensors start
    direction: int  # 1 if the output starts that far above the input, -1 if below
    overwrites: bool  # if not, one of the two tensors is a window on the bytes of the other
    counted: str  # how a result counts them
    refused: str  # how a message says that one cannot be taken

    def __reduce__(self) -> tuple[object, tuple[str]]:
        # Kinds are told apart by identity, so a copied or unpickled graph must get the same ones.
        return _kind_of, (self.key,)


VIEW = AliasKind(
    "views", "offset", 1, False, "as views", "{output} cannot be a view of {input} at offset {n}"
)
IN_PLACE = AliasKind(
    "in_place", None, 0, True, "in place", "{output} does not go in place of {input}"
)
PART = AliasKind("parts", "offset", -1, False, "as parts", "{input} is not built inside {output}")
OVERLAP = AliasKind("overlaps", "lead", -1, True, "overlapping", "{output} cannot overlap {input}")
ALIAS_KINDS = (VIEW, IN_PLACE, PART, OVERLAP)
"""A plan must take every view, and may take any of the others."""


def _kind_of(key: str) -> AliasKind:
    return next(kind for kind in ALIAS_KINDS if kind.key == key)
