"""Each judge returns what it saw, or raises `Objection`."""


class Objection(Exception):
    pass


def require(holds: object, objection: str) -> None:
    if not holds:
        raise Objection(objection)
