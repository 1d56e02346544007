"""Index arithmetic: tidy, with known limits, or tangled, with none."""

import math

from .writer import Index, along, cast, literal


def scalar_index(w, unit=1):
    """A small number, usually a multiple of `unit`, that may change with the program or the trip."""
    if not w.quirk(0.9):
        return w.pick(literal(0), w.pick(*w.scope.indices).times(literal(unit)))
    kind = w.weighted({"zero": 2, "scaled": 4, "argument": 2, "value": 1})
    if kind == "scaled":
        index = w.pick(*w.scope.indices).times(w.number(w.pick(unit, unit, unit, 1, 4, -unit), 0.7))
        return index._replace(text=with_false_hints(w, index.text))
    if kind == "argument":
        return w.number(w.pick(1, 2, 3, 8, 16, unit, -1, -4, -16), 0.2)
    if kind == "value" and (value := w.find(lambda value: not value.shape)):
        return Index(f"({cast(value, 'int32').text} % 3)", -2, 2).times(literal(w.pick(1, 8, unit)))
    return literal(0)


def bend(w, index, extent):
    """An index as kernels wrap, group, clamp and reverse them."""
    text, low, high = index
    n = w.number(max(w.pick(extent, extent - 1, extent + 8, extent // 2, 3 * extent // 4, 2, 4, 16, 7), 1))
    size = n.low
    return w.pick(
        Index(f"({text} % {n.text})", max(min(low, 0), 1 - size), min(max(high, 0), size - 1)),
        Index(f"({text} % {n.text})", max(min(low, 0), 1 - size), min(max(high, 0), size - 1)),
        Index(f"({text} // {n.text})", int(low / size), int(high / size)),
        Index(f"tl.minimum({text}, {n.text})", min(low, size), min(high, size)),
        Index(f"tl.maximum({text}, 0)", max(low, 0), max(high, 0)),
        Index(f"tl.where({text} < {n.text}, {text}, 0)", min(low, 0), max(min(high, size - 1), 0)),
        Index(f"({n.text} - {text})", size - high, size - low),
        Index(f"({text} & {extent - 1})", 0, extent - 1),
        Index(f"({text} >> 2)", low >> 2, high >> 2),
    )


def axis_index(w, extent, bent):
    index = Index(f"tl.arange(0, {extent})", 0, extent - 1).plus(scalar_index(w, extent))
    if w.chance(0.06):
        index = with_true_hints(w, extent)
    for _ in range(2):
        if w.quirk(bent):
            index = bend(w, index, extent)
    return index._replace(text=w.let("i", with_false_hints(w, index.text, (extent,)), f"tl.arange(0, {extent})"))


def limit_for(w, index):
    """Where a mask cuts an index off."""
    limit = w.random.randint((index.low + index.high) // 2, index.high + 1)
    unit = w.pick(1, 1, 4, 8) if w.quirk(0.8) else 16
    rounded = limit - limit % unit
    return w.number(rounded if rounded > index.low or w.chance(0.05) else rounded + unit, 0.2)


def ramp(shape):
    return f"tl.reshape(tl.arange(0, {math.prod(shape)}), {shape})" if shape else "0"


def with_true_hints(w, extent):
    """A run of indices whose start only a hint shows to be aligned."""
    multiple = extent & -extent
    start = w.pick(*w.scope.indices).times(w.number(multiple * w.pick(1, 2), 0))
    run = Index(f"tl.arange(0, {extent})", 0, extent - 1)
    index = run.plus(start)
    blurred = f"({index.text} ^ {w.number(0, 0).text})"
    text = w.pick(
        f"(tl.multiple_of({start.text}, {multiple}) + {run.text})",
        f"tl.multiple_of({index.text}, {multiple})",
        f"tl.max_contiguous({blurred}, {multiple})",
        f"tl.max_contiguous(tl.multiple_of({blurred}, {multiple}), {multiple})",
        f"tl.multiple_of(tl.max_contiguous({blurred}, {multiple}), {multiple})",
    )
    if w.chance(0.2):
        group = min(multiple, w.pick(2, 4, 32))
        return Index(
            f"tl.max_constancy({blurred} >> {group.bit_length() - 1}, {group})", index.low // group, index.high // group
        )
    return index._replace(text=text)


def with_false_hints(w, text, shape=()):
    """The same integers or pointers, now and then with hints that are chosen with no regard to the truth."""
    if not w.chance(w.lie_chance):
        return text
    usual = ["multiple_of"], ["multiple_of", "max_contiguous"]
    for hint in w.pick(*usual, *usual, ["max_contiguous"], ["max_constancy"]) if shape else usual[0]:
        amounts = [w.pick(4, 8, 16, 16, extent & -extent) for extent in shape]
        text = f"tl.{hint}({text}, {amounts or w.pick(4, 8, 16, 64)})"
    return text


def tangle(w, shape, depth):
    """An int32 expression that broadcasts to `shape`: mostly small, and mostly counting along some axis."""
    if not depth:
        axis = w.random.randrange(len(shape))
        axis = w.pick(axis, len(shape) - 1)
        start = ramp(shape) if w.chance(0.25) else along(f"tl.arange(0, {shape[axis]})", axis, len(shape))
        return f"({start} + {scalar_index(w, shape[axis]).text})"

    def another():
        return tangle(w, shape, w.random.randrange(depth))

    def n():
        return w.number(w.pick(*shape, *shape, 2, 3, 4, 8, 16, 17, 20, 32, 48, 64, 100, 128, 1000, -16, -5)).text

    x = w.let("i", tangle(w, shape, depth - 1), f"tl.broadcast_to({ramp(shape)}, {shape})")
    edge = w.pick(2**31 - 5, 2**31 - 16, 2**31 - 40, 2**15 - 12, 120, -3, -16)
    return w.weighted(
        {
            lambda: f"({x} {w.pick('+', '+', '-')} {another()} * {w.pick('1', n(), n())})": 4,
            lambda: f"({x} {w.pick('+', '-', '*', '//', '%', '%', '%')} {n()})": 6,
            lambda: f"({x} // {(size := n())} * {n()} + {x} % {size})": 3,
            lambda: f"({w.pick(n(), another())} - {x})": 1,
            lambda: f"tl.{w.pick('minimum', 'maximum')}({x}, {w.pick(n, n, another)()})": 2,
            lambda: f"tl.where({comparison(w, x, w.pick(n, n, another)())}, {x}, {w.pick(n, another)()})": 2,
            lambda: f"({x} {w.pick('& 7', '& 63', '& -4', '& 28', '| 1', '^ 2', '^ 8', '>> 1', '>> 3', '<< 1')})": 2,
            lambda: f"tl.abs({x} - {n()})": 0.5,
            lambda: detour(w, x, w.number(edge).text): 2,
        }
    )()


def detour(w, x, edge):
    """Through another type, near to where one of them wraps."""
    dtype = w.pick("int64", "int64", "uint32", "uint64", "int16", "uint16", "int8", "uint8")
    there = f"({x} + {edge}).to(tl.{dtype})"
    there = w.pick(there, there, f"({there} % {w.pick(16, 24, 100)})", f"({there} // 4)", f"tl.minimum({there}, 100)")
    return f"({there}.to(tl.{w.pick('int32', 'int64')}) - {w.pick(edge, edge, 0)}).to(tl.int32)"


def comparison(w, x, y):
    return f"({x} {w.pick('<', '<', '<', '<=', '>', '>=', '>=', '==', '!=')} {y})"


def tangled_index(w, shape):
    index = f"tl.broadcast_to({tangle(w, shape, w.pick(1, 1, 2, 2, 3))}, {shape})"
    return w.let("i", with_false_hints(w, index, shape), ramp(shape))


def tangled_mask(w, shape):
    x = tangle(w, shape, w.pick(0, 1, 1, 2))
    y = tangle(w, shape, w.pick(0, 1)) if w.chance(0.4) else w.number(w.random.randint(-2, 2 * max(shape))).text
    mask = comparison(w, x, y)
    return w.pick(mask, mask, mask, f"~{mask}", f"({mask} | {comparison(w, x, w.pick(3, 8, 20))})")
