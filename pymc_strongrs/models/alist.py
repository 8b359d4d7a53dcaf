"""Read a parity-check matrix in MacKay's alist format."""

import os
from pathlib import Path

import numpy as np
from scipy import sparse


class _Lines:
    """The lines of a file that hold numbers, with errors that say where they are."""

    def __init__(self, path: str | os.PathLike) -> None:
        self.path, self.number = path, 1
        lines = Path(path).read_text(encoding="utf-8-sig", errors="replace").split("\n")
        numbered = ((k, line.partition("#")[0].split()) for k, line in enumerate(lines, 1))
        self.remaining = [(number, words) for number, words in numbered if words][::-1]

    def error(self, problem: str, number: int | None = None) -> ValueError:
        return ValueError(f"{os.fspath(self.path)!r}, line {number or self.number}: {problem}.")

    def take(self, what: str, count: int | None = None) -> list[int]:
        if not self.remaining:
            raise self.error(f"the file ends here, before {what}")
        self.number, words = self.remaining.pop()
        if strays := [word for word in words if not (word.isascii() and word.isdigit())]:
            raise self.error(
                f"expected {what}, found {strays[0][:20]!r}. An alist file is UTF-8 text that "
                "holds whole numbers between blanks, and comments after #"
            )
        if count is not None and len(words) != count:
            raise self.error(f"expected {what}, which are {count} numbers, but found {len(words)}")
        return list(map(int, words))

    def members(self, what: str, degree: int, limit: int) -> list[int]:
        """Read a list that may be padded with zeros. An empty one may be a blank line."""
        if degree == 0 and not (self.remaining and set("".join(self.remaining[-1][1])) == {"0"}):
            return []
        members = [member for member in self.take(what) if member]
        if not len(members) == len(set(members)) == degree or max(members, default=0) > limit:
            raise self.error(f"{what} should be {degree} different numbers from 1 to {limit}")
        return members


def read_alist(path: str | os.PathLike) -> sparse.csr_array:
    """Return the matrix (checks, bits). The lists by bit and by check must agree."""
    lines = _Lines(path)
    bits, checks = lines.take("the numbers of bits and checks", 2)
    largest = lines.take("the largest degrees", 2)
    degrees = []
    for kind, count, limit in zip(("bit", "check"), (bits, checks), largest, strict=True):
        degrees.append(lines.take(f"the degrees of the {kind}s", count))
        if max(degrees[-1]) > limit:
            raise lines.error(f"a {kind} has degree {max(degrees[-1])}, above the stated {limit}")

    line_of = {}
    for bit, degree in enumerate(degrees[0], 1):
        for check in lines.members(f"the checks of bit {bit}", degree, checks):
            line_of[check, bit] = lines.number
    entries = np.array(list(line_of), int).reshape(-1, 2) - 1
    for check, degree in enumerate(degrees[1], 1):
        for bit in lines.members(f"the bits of check {check}", degree, bits):
            if line_of.pop((check, bit), None) is None:
                raise lines.error(f"check {check} lists bit {bit}, which does not list it")
    for (check, bit), number in line_of.items():
        raise lines.error(f"bit {bit} lists check {check}, which does not list it", number)
    if lines.remaining:
        raise lines.error("there are numbers after the last check", lines.remaining[-1][0])
    return sparse.csr_array((np.ones(len(entries), int), tuple(entries.T)), shape=(checks, bits))
