"""Which variable a name means."""

from typing import Literal

Kind = Literal["module", "function", "class", "comprehension", "type parameters"]
Sources = tuple[int, ...]


class Variable:
    """One name in one scope, and what ``definitions`` knows of it as it goes."""

    def __init__(self, frame: int) -> None:
        self.frame = frame
        self.segments: list[int] = []  # where its own frame binds it
        self.read: list[int] = []  # where that frame reads it, before any binding in the segment
        self.sources: Sources = ()  # its values at the point that the walk has reached
        self.bound: list[int] = []  # every value so far, wherever it was bound
        self.pending = 0  # how many are still to come
        self.escaped = False  # whether another frame binds it
        self.later: int | None = None  # stands for the values to come
        self.outside: int | None = None  # stands for the values that other frames give it


class Scope(dict[str, Variable]):
    """``scope[name]`` is the variable, once all scopes know their ``local`` and ``declared`` names.

    A *frame* is a module, function or lambda, with the classes and comprehensions that run
    inside it, or a type that is evaluated only on demand. It is known by the number of its
    syntax node.
    """

    __slots__ = ("declared", "frame", "kind", "local", "module", "parent")

    def __init__(self, kind: Kind, parent: "Scope | None" = None, frame: int | None = None) -> None:
        self.kind, self.parent = kind, parent
        self.module: Scope = self if parent is None else parent.module
        self.frame: int = frame or (0 if parent is None else parent.frame)
        self.local: dict[str, None] = {}  # a set that keeps its order
        self.declared: dict[str, str] = {}  # "Global" or "Nonlocal"

    def __missing__(self, name: str) -> Variable:
        scope: Scope = self
        sees_class = True
        while (outer := scope.parent) is not None:
            if sees_class or scope.kind != "class":
                declared = scope.declared.get(name)
                if declared is None and name in scope.local:
                    break
                if declared == "Global":
                    scope = self.module
                    break
            # A class's names are hidden from all inside it but its members' type parameters.
            sees_class = sees_class and scope.kind == "type parameters"
            scope = outer
        variable = self[name] = scope[name] = scope.get(name) or Variable(scope.frame)
        return variable

    def outside_comprehensions(self) -> "Scope":
        """Where a walrus binds."""
        scope = self
        while scope.kind == "comprehension" and scope.parent is not None:
            scope = scope.parent
        return scope
