"""An account, for the user, of how each term of a model is sampled."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from pymc_strongrs.lowering.live import current
from pymc_strongrs.lowering.pieces import Factors, General, Link, Piece, Quadratic


@dataclass(frozen=True)
class Term:
    """One variable's or Potential's share of the log-density."""

    name: str
    pieces: list[Piece]
    obstacle: str = ""  # why it took the general route


def _reason(term: Term, piece: Piece) -> str:
    match piece:
        case Factors() if not piece.table.sites:
            return "the same in every state"
        case Factors():
            return f"each element reads at most {len(piece.table.sites)} site(s)"
        case Quadratic():
            return f"of degree 2 in {len(current(piece.matrix)):,} sums over sites"
        case Link():
            return f"a function of {current(piece.offsets).shape[1]:,} rows of weighted sums"
    return f"SLOW, evaluated whole for every move, because {term.obstacle}"


def _cost(piece: Piece) -> tuple[int, int]:
    arity = len(piece.table.sites) if isinstance(piece, Factors) else 0
    return [Factors, Quadratic, Link, General].index(type(piece)), arity


class Routes(Mapping[str, str]):
    """Each term's costliest route, by the term's name. Printing it also gives the reasons.

    The routes are "few-site factors", "quadratic form", "linear predictor" and "general".

    Attributes
    ----------
    vectorised : bool
        Whether replicas are swept together, as the lanes of a vector.
    """

    def __init__(self, terms: Sequence[Term], vectorised: bool) -> None:
        costliest = [(term, max(term.pieces, key=_cost)) for term in terms]
        self._rows = {term.name: (piece.route, _reason(term, piece)) for term, piece in costliest}
        self.vectorised = vectorised

    def __getitem__(self, name: str) -> str:
        return self._rows[name][0]

    def __iter__(self) -> Iterator[str]:
        return iter(self._rows)

    def __len__(self) -> int:
        return len(self._rows)

    def __repr__(self) -> str:
        # repr keeps a control character in a name from reaching the terminal.
        rows = {name if name.isprintable() else repr(name): row for name, row in self._rows.items()}
        width = max(map(len, rows), default=0)
        lines = [f"{name:{width}}  {route:16}  {why}" for name, (route, why) in rows.items()]
        kernel = "vectorised over replicas" if self.vectorised else "one replica at a time"
        return "\n".join([*lines, f"Kernel: {kernel}"])
