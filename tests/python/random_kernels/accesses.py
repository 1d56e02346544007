"""Loads, stores and atomics."""

import math

from .arrays import ANY, BOOL, Buffer, is_float, size_of
from .boxes import box_load, box_store
from .indices import axis_index, limit_for, ramp, scalar_index, tangled_index, tangled_mask, with_false_hints
from .program import Statement
from .storage import another_name, new_array, new_shared_array, strides_for, visit_number
from .writer import Index, Value, along, cast, literal, tame


def disguised(w, base):
    """The same pointer or its twin's, by a way that hides it."""
    buffer = w.arguments[base]
    pointer, far = f"tl.pointer_type(tl.{buffer.dtype})", w.number(w.pick(2**31 - 8, 3, 16), 0.2).text
    return w.weighted(
        {
            lambda: f"{base}.to(tl.int64).to({pointer})": 1,
            lambda: f"({base}.to(tl.pointer_type(tl.int8)) + {far} - {far}).to({pointer})": 1,
            lambda: f"({base} + {far} + {far} - {far} - {far})": 1,
            lambda: f"tl.where({w.pick(*w.scopes[0].indices).text} % 2 == 0, {base}, {w.argument('y', buffer)})": 2,
        }
    )()


def pointers_from(w, base, terms):
    if w.quirk(0.08) and w.arguments[base].dtype != BOOL:
        base = disguised(w, base)
    if w.chance(0.15):
        terms = [f"({term}).to(tl.int64)" for term in terms]
    return f"{base} + ({' + '.join(terms)})" if terms and w.chance(0.4) else " + ".join([base, *terms])


def other_for(w, dtype, shape, bound):
    value = w.find(lambda value: value.shape in (shape, ())) if w.quirk(0.2) else None
    if value:
        return (tame(value, dtype, bound) if bound != ANY else cast(value, dtype)).text
    return str((float if is_float(dtype) else int)(w.quirk(0.35)))


def any_mask(w, shape):
    if shape and w.chance(0.7):
        return [tangled_mask(w, shape)]
    value = w.find(lambda value: value.shape in (shape, ()))
    return [cast(value, BOOL).text if value.dtype == BOOL else f"({cast(value, 'int32').text} > 0)"] if value else []


def loaded_index(w, extent):
    """Rows to gather, or the page that a run lies in. Either may change from trip to trip."""
    where, gathers = w.pick(*w.scope.indices[-2:]), w.chance(0.6)
    run = Index(f"tl.arange(0, {extent})", 0, extent - 1)
    where = where.times(literal(extent)).plus(run) if gathers else where
    index = Index(f"tl.load({new_array(w, 'x', 'int32', where, 5)} + {where.text})", -5, 5)
    index = index if gathers else index.times(literal(extent)).plus(run)
    return index._replace(text=w.let("i", with_false_hints(w, index.text, (extent,)), run.text))


def strided_load(w, dtype, shape, bound, moving):
    """With `moving`, the tile advances along that axis on each trip of the loop whose body is being written."""
    rank, trip = len(shape), w.scope.trip
    carried = moving is not None and w.chance(0.6)

    def indices():
        return [axis_index(w, extent, 0.2) for extent in shape]

    if carried:
        with w.before_block():
            fixed = indices()
    else:
        fixed = indices()
    if not carried and w.chance(0.12):
        axis = w.random.randrange(rank)
        fixed[axis] = loaded_index(w, shape[axis])
    now = [i.plus(trip.times(literal(shape[axis]))) if axis == moving else i for axis, i in enumerate(fixed)]
    masks, reach = [], list(now)
    for axis, index in enumerate(now):
        if w.chance(0.45):
            limit = limit_for(w, index)
            tests = [f"{index.text} < {limit.text}"] * 3 + [f"{limit.text} > {index.text}"]
            if axis == moving:
                tests += [f"{fixed[axis].text} < {limit.text} - {trip.text} * {shape[axis]}"] * 4
            masks.append(along(f"({w.pick(*tests)})", axis, rank))
            reach[axis] = reach[axis]._replace(high=max(min(index.high, limit.low - 1), index.low))
        if index.low < 0 <= reach[axis].high and not carried and w.chance(0.6):
            masks.append(along(f"({index.text} >= 0)", axis, rank))
            reach[axis] = reach[axis]._replace(low=0)
    if w.quirk(0.15):
        masks += any_mask(w, shape)

    spans = [min(index.high - index.low + 1, 2 * extent) for index, extent in zip(reach, shape, strict=True)]
    strides = [w.number(stride * (w.pick(0, -1) if w.quirk(0.1) else 1)) for stride in strides_for(w, spans)]
    offsets = literal(0)
    for index, stride in zip(reach, strides, strict=True):
        offsets = offsets.plus(index.times(stride))
    terms = [
        Index(along(index.text, axis, rank), 0, 0).times(strides[axis]).text
        for axis, index in enumerate(fixed if carried else now)
    ]
    pointers = with_false_hints(w, pointers_from(w, new_array(w, "x", dtype, offsets, bound), terms), shape)
    if carried:
        with w.before_block():
            pointers = w.let("p", pointers)
        step = f"{pointers} += {literal(shape[moving]).times(strides[moving]).text}"
        if w.quirk(0.15):  # pointers that lag behind their masks stay in bounds
            w.scope.steps.append(Statement(f"if {trip.text} % 3 != 1:", body=(Statement(step),)))
        else:
            w.scope.steps.append(Statement(step))
    rest = f", {' & '.join(masks)}, {other_for(w, dtype, shape, bound)}" if masks else ""
    if w.quirk(0.1):
        rest += w.pick(
            ", cache_modifier='.cg'", ", cache_modifier='.ca'", ", eviction_policy='evict_last'", ", volatile=True"
        )
    return f"tl.load({pointers}{rest})"


def indirect_offsets(w, value):
    """Offsets taken from any value, and a mask that keeps them in range, or None."""
    index, n = cast(value, w.pick("int32", "int32", "int64")).text, w.number(w.pick(7, 16, 64, 100, 1024, 1030, 4096))
    if w.chance(0.4):
        return Index(f"{index} % {n.text}", 1 - n.low, n.low - 1), None
    if w.chance(0.2):
        return Index(index, 0, n.low - 1), f"({index}.to(tl.uint64) < {n.low})"
    return Index(index, 0, n.low - 1), f"({index} >= 0) & ({index} < {n.text})"


def indirect_load(w, dtype, shape, bound, source):
    """Single elements, or whole rows if `source` lacks the last axis."""
    offsets, mask = indirect_offsets(w, source)
    if source.shape != shape:
        spread = f"[{':, ' * len(source.shape)}None]" if source.shape else ""
        rows = offsets._replace(text=f"({offsets.text}){spread}").times(w.number(shape[-1] + w.pick(0, 0, 1, 8)))
        offsets, mask = rows.plus(Index(f"tl.arange(0, {shape[-1]})", 0, shape[-1] - 1)), mask and f"({mask}){spread}"
    rest = f", {mask}, {other_for(w, dtype, shape, bound)}" if mask else ""
    return f"tl.load({new_array(w, 'x', dtype, offsets, bound)} + {offsets.text}{rest})"


def load(w, dtype, shape, bound=None, moving=None):
    if bound is None:
        bound = w.pick(2, 8, 8, ANY) if is_float(dtype) else ANY
    if moving is None and w.scope.trip and w.scope.may_step and shape and w.chance(0.6):
        moving = w.random.randrange(len(shape))
    if w.quirk(0.1) and (source := w.find(lambda value: value.shape in (shape, shape[:-1]))):
        text = indirect_load(w, dtype, shape, bound, source)
    elif shape and w.quirk(0.15):
        text = indirect_load(w, dtype, shape, bound, Value(tangled_index(w, shape), "int32", shape))
    elif not shape:
        offset = scalar_index(w)
        text = f"tl.load({new_array(w, 'x', dtype, offset, bound)} + {offset.text})"
    elif dtype != BOOL and w.chance(w.box_chance):
        text = box_load(w, dtype, shape, bound, moving)
    else:
        text = strided_load(w, dtype, shape, bound, moving)
    return w.define(Value(text, dtype, shape, bound))


def own_pointers(w, dtype, shape, bound=ANY):
    """Pointers that meet neither each other nor those of another visit, and conditions on them."""
    rank, terms, masks, size = len(shape), [], [], 1
    for axis, (extent, stride) in enumerate(zip(shape, strides_for(w, shape), strict=True)):
        index = Index(f"tl.arange(0, {extent})", 0, extent - 1)
        if w.chance(0.3):
            masks.append(along(f"({index.text} < {limit_for(w, index).text})", axis, rank))
        text = f"({extent - 1} - {index.text})" if w.quirk(0.05) else index.text
        terms.append(Index(along(text, axis, rank), 0, 0).times(w.number(stride)).text)
        size += (extent - 1) * stride
    base = visit_number(w)
    if base.text != "0":
        base = base.times(w.number(size + (w.pick(0, 1) if w.quirk(0.35) else -size % 16)))
        terms.insert(0, base.text)
    return pointers_from(w, new_array(w, "y", dtype, base.plus(Index("size", 0, size - 1)), bound), terms), masks


def store(w, value):
    w.used.add(value.text)
    count = math.prod(value.shape)
    if value.shape and value.dtype != BOOL and w.chance(w.box_chance):
        text = box_store(w, value)
    else:
        pointers, masks = own_pointers(w, value.dtype, value.shape)
        masks += any_mask(w, value.shape) if w.quirk(0.2) else []
        text = f"tl.store({pointers}, {value.text}{', ' * bool(masks)}{' & '.join(masks)})"
    plain = visit_number(w).times(literal(count)).plus(Index(f"({ramp(value.shape)})", 0, count - 1))
    array = w.argument("y", Buffer(value.dtype, plain.high + 1))
    w.emit(text, simpler=(f"tl.store({array} + {plain.text}, {value.text})",))


def through_memory(w, value):
    """Store a tile where this program also loads one, before or after, in another arrangement and by any name."""
    count, own = math.prod(value.shape), ramp(value.shape)
    base = w.scopes[0].indices[0].times(literal(count))
    bound = min(value.bound, 8) if value.bound != ANY else ANY
    written = new_shared_array(w, value.dtype, base.high + count, bound)
    read = another_name(w, written) if w.chance(0.6) else written
    index = w.pick(own, f"({count - 1} - {own})", f"({own} + 3) % {count}", f"{own} // 2")
    name = w.name("v")
    accesses = [
        f"tl.store({written} + {base.text} + {own}, {value.text})",
        f"{name} = tl.load({read} + {base.text} + {index})",
    ]
    w.random.shuffle(accesses)
    barrier = "; tl.debug_barrier()" * w.chance(0.5)
    w.emit("; ".join(access + barrier for access in accesses))
    w.scope.values.append(value._replace(text=name))


def atomic(w, value):
    """Either updates that commute and may collide, or updates of separate elements whose old values are used."""
    dtype = w.pick(
        "int32", "int32", "int64", "uint32", "uint64", "float32", "float32", "float64", "float16", "bfloat16"
    )
    collides = size_of(dtype) > 2 and w.chance(0.5)
    kinds = ["add", "add"] + ([] if is_float(dtype) else ["and", "or", "xor"])
    if size_of(dtype) > 2:
        kinds += ["min", "max"] + ([] if collides else ["xchg"])
    bound = 8 if is_float(dtype) else ANY
    operand = tame(value, dtype, bound) if is_float(dtype) else cast(value, dtype)
    call, order = f"tl.atomic_{w.pick(*kinds)}", w.pick("", "", ", sem='relaxed'", ", sem='release', scope='sys'")
    if collides:
        offsets, mask = indirect_offsets(w, w.find(lambda other: other.shape == value.shape))
        w.emit(f"{call}({new_array(w, 'y', dtype, offsets, bound)} + {offsets.text}, {operand.text}, {mask}{order})")
        return
    swaps = not is_float(dtype) and w.chance(0.2)
    pointers, masks = own_pointers(w, dtype, value.shape, 2 if swaps else bound)
    mask = " & ".join(masks) or None
    text = f"{call}({pointers}, {operand.text}, {mask}{order})"
    if swaps:
        text = f"tl.atomic_cas({pointers}, {operand.text} & 1, {operand.text}{order})"
    w.define(Value(f"tl.where({mask}, {text}, 0)" if mask else text, dtype, value.shape, bound))
