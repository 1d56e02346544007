"""Control flow, and the kernel as a whole."""

import random
from typing import NamedTuple

from harness import OPTIMIZATIONS

from . import accesses, dots, operations, overlaps, rows, signals
from .arrays import ANY, FP8S, is_float
from .indices import scalar_index
from .products import attention, plain_product
from .program import Program, Statement
from .sweeps import choose_range
from .tiles import tiled_product
from .writer import Index, Value, Writer, cast, padded_size

MOST_NESTING = 3

ON_ANY_VALUE = {
    operations.arithmetic: 12,
    operations.compare: 2,
    operations.select: 3,
    operations.convert: 4,
    operations.promise: 0.4,
    accesses.atomic: 1,
}
ON_TILES = {
    operations.reshape: 3,
    operations.permute: 3,
    operations.split: 1,
    operations.take: 2,
    operations.gather: 1,
    operations.reorder: 0.5,
    operations.histogram: 0.3,
    operations.reduce: 6,
    operations.scan: 3,
    operations.assembly: 0.4,
    accesses.through_memory: 1,
    dots.dot: 1.5,
}
ON_SMALL_TILES = {operations.join: 2, operations.broadcast: 1.5}


def scalar_condition(w):
    if value := w.chance(0.5) and w.find(lambda value: not value.shape):
        return operations.condition(w, value)
    index = w.pick(*w.scope.indices[-2:])
    return f"{index.text} {w.pick('% 2 ==', '<', '>=', '!=')} {w.number(w.pick(0, 1, 1, 2)).text}"


def open_loop(w, holds_dots):
    """The first line of a loop, the statements that begin its body, the number of the trip, and its other index."""
    trips, name = w.pick(0, 1, 2, 2, 3, 3, *[4, 5, 7] * (holds_dots or len(w.scopes) == 1)), w.name("k")
    count = w.number(trips, 0.25).text
    if trips and w.chance(0.15):
        count = f"({count} - ({w.pick(*w.scope.indices[-2:]).text} & 3))"
    trip = Index(name, 0, max(trips - 1, 0))
    if w.quirk(0.12):
        w.emit(f"{name} = -1")
        return f"while {name} + 1 < {count}:", [Statement(f"{name} += 1")], trip, trip
    function, options = choose_range(w)
    if w.chance(0.6):
        return f"for {name} in {function}(0, {count}{options}):", [], trip, trip
    start, step, index = scalar_index(w), w.number(w.pick(2, 3, 16, 32, -1, -4), 0.6), w.name("j")
    start = start._replace(text=w.let("s", start.text))
    head = f"for {index} in {function}({start.text}, {start.text} + {count} * {step.text}, {step.text}{options}):"
    first = Statement(f"{name} = ({index} - {start.text}) // {step.text}")
    return head, [first], trip, start.plus(trip.times(step))._replace(text=index)


def new_variables(w, count):
    """Copies of values, for a block to change. They may come to hold anything."""
    variables = []
    for _ in range(count):
        value = (w.chance(0.8) and w.find()) or operations.fresh(w, w.shape())
        variables.append(value._replace(text=w.let("c", value.text), bound=ANY))
    w.scope.values += variables
    return variables


def update(w, variable):
    name, dtype, shape, _ = variable
    if dtype == "int32" and w.chance(0.4):
        w.emit(f"{name} {w.pick('+=', '+=', '-=')} {scalar_index(w, 16).plus(w.number(8)).text}")
        return
    other = cast(operations.exactly(w, shape, dtype), dtype)
    if dtype in FP8S or w.chance(0.2):
        w.emit(f"{name} = {other.text}")
    else:
        on_floats = ["{} " + w.sum_sign(False) + " {}", "tl.maximum({}, {})"]
        choices = on_floats if is_float(dtype) else ["{} ^ {}", "{} | {}"]
        choices += ["{} * 3 + {}"] * (dtype.startswith(("int", "uint")) and dtype != "int1")
        w.emit(f"{name} = ({w.pick(*choices).format(name, other.text)}).to(tl.{dtype})")


def fill_block(w, count, variables=(), finish=None):
    """Write statements, then store whatever they computed that nothing uses."""
    first = len(w.scope.values)
    for _ in range(count):
        write_statement(w)
    for variable in variables:
        if w.chance(0.85):
            update(w, variable)
    if finish:
        finish()
    for value in w.scope.values[first:]:
        if value.text not in w.used:
            accesses.store(w, value)
    return (*w.scope.statements, *w.scope.steps)


def loop(w, variables, count, finish=None):
    head, first, trip, index = open_loop(w, finish is not None)
    with w.block(trip) as scope:
        scope.statements += first
        scope.indices += [index, trip]
        if w.quirk(0.06):
            w.emit(f"if {scalar_condition(w)}:", body=(Statement("break"),))
        body = fill_block(w, count, variables, finish)
        if variables and w.chance(0.1):
            scope.statements, scope.steps, scope.may_step = [], [], False
            w.emit(f"if {scalar_condition(w)}:", body=(Statement("continue"),))
            body += fill_block(w, 0, variables[:1])
    w.emit(head, body=body)
    w.used -= {variable.text for variable in variables}


def plain_loop(w):
    loop(w, new_variables(w, w.pick(0, 1, 1, 2)), w.pick(1, 2, 3))


def dot_loop(w):
    """One or two accumulators, which the body may read too."""
    kinds = [dots.choose_kind(w) for _ in range(1 + w.quirk(0.3))]
    totals = [dots.new_accumulator(w, kind, dots.choose_shape(w)) for kind in kinds]
    query = dots.new_query(w, kinds[0], totals[0]) if w.chance(0.5 if w.is_large else 0.2) else None
    w.scope.values += totals * (are_visible := w.chance(0.2))

    def finish():
        for kind, total in zip(kinds, totals, strict=True):
            dots.accumulate(w, kind, total, query if total is totals[0] else None)
        if w.chance(0.25):
            write_statement(w)

    variables, start = new_variables(w, w.pick(0, 0, 0, 1)), len(w.scope.statements)
    loop(w, variables, w.pick(0, 0, 0, 1), finish)
    if w.chance(0.15) and all(map(dots.sums_widely, kinds)):  # two loops may share their rings
        w.scope.statements += w.scope.statements[start:]
    w.scope.values += totals * (not are_visible)
    w.used -= {total.text for total in totals}


def products(w):
    dot_loop(w)
    for _ in range(w.pick(0, 0, 1, 2)):
        write_statement(w)


def persistent_products(w):
    name, tiles, step = w.name("t"), w.pick(1, 2, 3, 4), w.programs
    first, options = w.scope.indices[0], w.pick("", ", flatten=True")
    head = f"for {name} in tl.range({first.text}, {w.number(tiles * step - w.pick(0, 1)).text}, {step}{options}):"
    with w.block(Index(f"({name} // {step})", 0, tiles - 1)) as scope:
        scope.indices.append(Index(name, 0, tiles * step - 1))
        body = fill_block(w, w.pick(0, 0, 1), finish=lambda: products(w))
    w.emit(head, body=body)


def branch(w):
    variables, test, blocks = new_variables(w, w.pick(0, 1, 1, 2)), scalar_condition(w), []
    for _ in range(w.pick(1, 2)):
        with w.block():
            blocks.append(fill_block(w, w.pick(0, 1, 2), variables))
    w.emit(f"if {test}:", body=blocks[0], orelse=blocks[1] if len(blocks) > 1 else ())
    w.used -= {variable.text for variable in variables}


def early_return(w):
    w.emit(f"if {scalar_condition(w)}:", body=(Statement("return"),))


def write_statement(w):
    if not w.scope.values or w.chance(0.1):
        operations.fresh(w, w.shape() if w.chance(0.9) else ())
    elif len(w.scopes) <= MOST_NESTING and w.chance(0.2 / len(w.scopes)):
        w.weighted(
            {branch: 4, early_return: 1} if w.is_small else {plain_loop: 5, branch: 4, dot_loop: 2, early_return: 0.5}
        )(w)
    else:
        value = w.find()
        can_grow = 0 < len(value.shape) < 4 and padded_size(value.shape) < w.most_elements
        w.weighted(ON_ANY_VALUE | (ON_TILES if value.shape else {}) | (ON_SMALL_TILES if can_grow else {}))(w, value)


def choose_options(w):
    options = {
        "num_warps": w.pick(1, 2, 16, 32) if w.quirk(0.45) else w.pick(4, 8 if w.is_large else 4, 8),
        "num_stages": w.pick(1, 2, 3, 3, 4, 5),
    }
    if not w.fuses:
        options["enable_fp_fusion"] = False
    if w.chance(0.3):
        options.update(debug=True, sanitize_overflow=False)
    if w.chance(0.15):
        options["shared_layout"] = w.pick("padded", "padded", "swizzled")
    return options


def choose_schedule(seed):
    """Forcing reaches the paths that seldom pay. It draws on numbers of its own, so that a seed keeps its kernel."""
    chooser = random.Random(f"schedule {seed}")
    forced, off = chooser.choice(((0.9, 0), (0.7, 0.1), (0.5, 0.2), (0.1, 0.3)))
    signs = chooser.choices("+- ", (forced, off, 1 - forced - off), k=len(OPTIMIZATIONS))
    return ",".join(sign + name for sign, name in zip(signs, OPTIMIZATIONS, strict=True) if sign != " ")


def mixture(w):
    if w.chance(0.9 if w.is_tidy and w.is_large else 0.35):
        w.pick(products, products, persistent_products)(w)
    else:
        for _ in range(w.random.randint(2, 8)):
            write_statement(w)


def small_programs(w):
    """With no loops, so that neighbours can share a CTA."""
    w.is_small, w.most_elements = True, 512
    w.extents = w.random.choices((1, 2, 4, 8, 16, 32, 64, 128, 3, 24), k=4)
    for _ in range(w.random.randint(2, 8)):
        write_statement(w)


def looping_neighbours(w):
    if w.chance(0.7):
        w.pick(rows.reduce_columns, lambda w: rows.reduce_rows(w, is_long=True, is_weighted=w.chance(0.7)))(w)
        return
    w.is_small, w.most_elements = True, 512
    for _ in range(w.random.randint(2, 5)):
        w.pick(write_statement, plain_loop)(w)


def clustered_programs(w):
    w.pick(rows.reduce_rows, rows.reduce_rows, attention)(w, is_long=True)


def long_programs(w):
    w.pick(plain_product, plain_product, rows.reduce_rows, products)(w)


def neighbouring_tiles(w):
    w.pick(tiled_product, tiled_product, tiled_product, attention, plain_product)(w)


class Family(NamedTuple):
    write: object
    weight: float
    programs: tuple = (None,)
    crowds: tuple = ()
    """The numbers of programs for a card, where it takes many to show a fault of timing."""
    large_chance: float = 0
    """Of a tidy kernel with tiles large enough for a producer and for persistent blocks."""
    forces: tuple = ("",)
    """One of these ends its schedule."""


FAMILIES = {
    "mixture": Family(mixture, 43),
    "rows": Family(rows.reduce_rows, 16, (None, 3, 4, 8)),
    "product": Family(plain_product, 9, (None, 5, 7), (None, None, 140, 270), 0.5),
    "attention": Family(attention, 7, large_chance=0.2),
    "staged": Family(overlaps.staged_product, 6, crowds=(None, 132, 270), large_chance=0.15),
    "recurrence": Family(overlaps.recurrence, 3, crowds=(None, 132)),
    "in-place": Family(overlaps.tiles_in_place, 3, crowds=(None, 132)),
    "signals": Family(signals.signal, 13, (3, 4, 6, 8), (64, 132, 270, 400), 0.1),
    "small": Family(small_programs, 9, (3, 5, 7, 8), (7, 8, 19, 70), forces=("+merging",)),
    "looping": Family(looping_neighbours, 8, (3, 5, 7, 8), (7, 19, 70), forces=("+merging",)),
    "clustered": Family(clustered_programs, 6, crowds=(None, None, 20, 70), forces=("+clusters",)),
    "long": Family(long_programs, 9, large_chance=0.3, forces=("+splitting", "+splitting", "+lone-pipelining")),
    "tiles": Family(neighbouring_tiles, 8, (4, 6, 7, 8), (6, 35, 150), forces=("+tile-merging",)),
}
RACY_LAUNCHES = 4


def family_of(seed, families):
    return random.Random(f"family {seed}").choices(families, [FAMILIES[name].weight for name in families])[0]


def generate(seed, is_modest=False, is_for_card=False, families=tuple(FAMILIES)):
    """A modest kernel has no dot so large that its registers must spill. One for a card may have too many programs to
    simulate. An odd seed gets a random schedule."""
    family = FAMILIES[family_of(seed, families)]
    w = Writer(seed, is_modest, (is_for_card and family.crowds) or family.programs, family.large_chance)

    if w.chance(0.1):
        dtype, number = w.pick(("float32", w.pick(0.37, -1e30, 2.0)), ("int64", 2**40 + w.pick(0, 1, 16)))
        w.define(Value(w.argument("s", number), dtype))

    def finish():
        family.write(w)
        for _ in range(0 if w.is_crowded else w.pick(0, 0, 0, 1, 2)):
            write_statement(w)

    # A program that returned early would leave the others waiting for its signal.
    opening = 0 if w.is_crowded or family.write is signals.signal else w.pick(0, 0, 1)
    body = fill_block(w, opening, finish=finish)
    options = choose_options(w)
    if schedule := f"{choose_schedule(seed) * (seed % 2)},{w.pick(*family.forces)}".strip(","):
        options["naiad_schedule"] = schedule
    return Program(body, w.arguments, w.grid, options, RACY_LAUNCHES if w.is_crowded else 1)
