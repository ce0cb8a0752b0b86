"""Evaluates expressions before a run, giving every value that they may have.

In a context, a tuple stands for any one of its items, and a mapping with the key `UNKNOWN` may
have more keys than it shows. Text with `UNKNOWN` in it is known only in part.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import islice, product
from typing import Any

from bot.importer import expr
from bot.importer.workflow import Keys
from bot.pipeline.expressions import ExpressionError, Scope, as_text, evaluate, truthy
from bot.pipeline.expressions.analysis import paths_read
from bot.pipeline.expressions.parser import OPEN, whole_source
from bot.pipeline.expressions.tree import Access, Constant, Context, FunctionCall, Node, Operation
from bot.pipeline.expressions.values import member, members

UNKNOWN = "\0"  # No workflow can hold a NUL.
TYPED = "\0\1"
"""An unknown value that a person types when starting a run."""
MAX_VALUES = 256

Values = tuple[Any, ...]


@dataclass(frozen=True)
class Facts:
    """What is known where an expression stands."""

    contexts: Keys
    find: Callable[[str], Values] = lambda key: ()
    """The values that earlier jobs write out for a key, for when a run computes it."""

    def knowing(self, **contexts: Any) -> "Facts":
        return replace(self, contexts=self.contexts | contexts)


def partly(**known: Any) -> Keys:
    return known | {UNKNOWN: UNKNOWN}


def is_unknown(value: Any) -> bool:
    """Whether any part of it is."""
    if isinstance(value, str):
        return UNKNOWN in value
    return isinstance(value, tuple) or any(map(is_unknown, members(value)))


def filled(text: str, replacement: str) -> str:
    """With this in place of each unknown part."""
    return text.replace(TYPED, replacement).replace(UNKNOWN, replacement)


def choices(value: Any) -> Values:
    return distinct(x for v in value for x in choices(v)) if isinstance(value, tuple) else (value,)


def as_texts(value: Any) -> Values:
    """For where Actions hands on only text: `true` is not equal to `'true'`."""
    return tuple(UNKNOWN if isinstance(v, dict | list) else as_text(v) for v in choices(value))


def distinct(values: Iterable[Any]) -> Values:
    kept = tuple({repr(value): value for value in values}.values())
    return kept if len(kept) <= MAX_VALUES else (*kept[:MAX_VALUES], UNKNOWN)


def combinations(values: Iterable[Values]) -> Iterator[Values]:
    """Their product. If that is cut short, the last combination is all unknown."""
    for index, each in enumerate(islice(product(*values), MAX_VALUES + 1)):
        yield each if index < MAX_VALUES else (UNKNOWN,) * len(each)


def resolved(value: Any, facts: Facts) -> Any:
    """A workflow's value, with what each `${{ }}` inside may give in its place."""
    if isinstance(value, dict):
        return {key: resolved(item, facts) for key, item in value.items()}
    if isinstance(value, list):
        return [resolved(item, facts) for item in value]
    if not isinstance(value, str) or OPEN not in value:
        return value
    try:
        source = whole_source(value.strip())
        found = possible(expr.tree(source) if source else expr.template_tree(value), facts)
    except ExpressionError:
        return UNKNOWN
    return found[0] if len(found) == 1 else found


def truths(values: Values) -> set[bool]:
    """Whether they may be true, and whether false."""
    if any(isinstance(value, str) and UNKNOWN in value for value in values):
        return {True, False}
    return set(map(truthy, values))


def possible(node: Node, facts: Facts) -> Values:
    match node:
        case Constant(value):
            return (value,)
        case Context(name):
            return choices(facts.contexts.get(name.lower(), UNKNOWN))
        case Access():
            return _access(node, facts)
        case Operation("&&" | "||" as operator, operands):
            return distinct(_chain(operator == "||", operands, facts))
        case Operation("!", (operand,)):
            return tuple(not truth for truth in truths(possible(operand, facts)))
        case FunctionCall(function, operands) if function.name == "case":
            return distinct(_case(operands, facts))
    arguments = combinations(possible(operand, facts) for operand in node.operands)
    return distinct(value for each in arguments for value in _applied(node, each))


def _chain(stops_at: bool, operands: tuple[Node, ...], facts: Facts) -> Iterator[Any]:
    for operand in operands[:-1]:
        values = possible(operand, facts)
        yield from (v if stops_at else False for v in values if stops_at in truths((v,)))
        if truths(values) <= {stops_at}:
            return
    yield from possible(operands[-1], facts)


def _case(operands: tuple[Node, ...], facts: Facts) -> Iterator[Any]:
    for test, value in zip(operands[:-1:2], operands[1::2], strict=True):
        holds = truths(possible(test, facts))
        yield from possible(value, facts) if True in holds else ()
        if False not in holds:
            return
    yield from possible(operands[-1], facts)


def _applied(node: FunctionCall | Operation, arguments: Values) -> Values:
    function = node.function if isinstance(node, FunctionCall) else None
    if any(map(is_unknown, arguments)):
        if not (function and function.passes_text):
            return (True, False)
        if function.name != "format":
            return (TYPED if arguments[0] == TYPED else UNKNOWN,)
    named = {str(index): argument for index, argument in enumerate(arguments)}
    try:
        return (evaluate(replace(node, operands=tuple(map(Context, named))), Scope(named)),)
    except ExpressionError:
        # `fromJSON` of an input that this event lacks: the job fails, and asks for no runner.
        return () if arguments in ((None,), ("",)) else (UNKNOWN,)


def _access(node: Access, facts: Facts) -> Values:
    found = possible(node.base, facts)
    names: Values = ()
    for index, key in enumerate(node.keys):
        if key is None:
            rest = Access(Context("it"), node.keys[index:])
            return distinct(
                UNKNOWN if is_unknown(each) else evaluate(rest, Scope({"it": each}))
                for each in found
            )
        names = possible(key, facts)
        found = distinct(v for each in found for name in names for v in _member(each, name))
    is_computed = next(paths_read(node.base), ("",))[0] in ("matrix", "needs", "steps")
    if UNKNOWN in found and is_computed:
        return distinct((*(v for name in names for v in facts.find(str(name))), *found))
    return found


def _member(container: Any, name: Any) -> Values:
    if isinstance(container, str) and UNKNOWN in container:
        return (container,)
    if is_unknown(name):
        return choices(tuple(members(container)))
    is_open = isinstance(container, dict) and UNKNOWN in container
    return choices(tuple(member(container, name))) or (UNKNOWN if is_open else None,)
