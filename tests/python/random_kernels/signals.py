"""Programs that signal each other. What one sees depends on timing, but what all leave in memory does not. None waits
for a later program, so they can also run one after another."""

from .indices import ramp
from .matrices import load_tile, renamed
from .overlaps import refill
from .products import multiply, plan_product
from .storage import new_array
from .writer import Index, Value


def zeros(w, dtype, count):
    return new_array(w, "y", dtype, Index("", 0, count - 1), 0)


def own_tile(w, program="pid"):
    """Small numbers that no other program has."""
    shape = w.pick((128,), (512,), (1024,), (16, 32))
    count = 512 if len(shape) > 1 else shape[0]
    array = new_array(w, "x", "int32", Index("", 0, w.programs * count - 1), 9)
    offsets = w.let("i", f"{program} * {count} + {ramp(shape)}")
    return Value(w.let("t", f"tl.load({array} + {offsets})"), "int32", shape), offsets, count


def relayed(w, scalar):
    """The same int32, by way of work for which the warps must meet."""
    side = w.pick(16, 32)
    count, square = side * side, ramp((side, side))
    place, line = w.number(w.random.randrange(count), 0).text, f"tl.arange(0, {count})"
    in_line, in_square = (f"tl.where({index} == {place}, {scalar}, 0)" for index in (line, square))

    def transposed():
        tile = f"tl.load({new_array(w, 'x', 'int32', Index('', 0, count - 1))} + {square})"
        return f"tl.sum(tl.trans({tile} + {in_square}) - {tile})"

    return w.weighted(
        {
            lambda: scalar: 2,
            lambda: f"tl.{w.pick('sum', 'xor_sum')}({in_line}, 0)": 3,
            lambda: f"tl.sum(tl.sum({in_square}, 0))": 1,
            lambda: f"tl.sum(tl.where({line} == {count - 1}, tl.cumsum({in_line}, 0), 0))": 1,
            lambda: f"tl.sum(tl.gather({in_line}, {count - 1} - {line}, 0))": 1,
            transposed: 1,
        }
    )()


def glance(w, pointer):
    """A load that may see an old value."""
    option = w.pick("", "", ", volatile=True", ", cache_modifier='.cg'")
    return f"tl.load({pointer}{option})"


def acquire(w, pointer, dtype):
    """An atomic that changes nothing, of a word that is never negative."""
    calls = ["add({}, 0{})", "max({}, 0{})"] + ["cas({}, 0, 0{})", "or({}, 0{})"] * (dtype == "int32")
    return "tl.atomic_" + w.pick(*calls).format(pointer, w.pick("", ", sem='acquire'"))


def poll(w, pointer, dtype):
    """A load that sees a new value in the end."""
    return f"tl.load({pointer}, volatile=True)" if w.chance(0.8) else acquire(w, pointer, dtype)


def look_back(w):
    """A prefix sum in one pass. A state is 0, then 4 * the program's own sum + 1, then 4 * the sum so far + 2."""
    dtype = w.pick("int32", "int32", "int64", "float32")
    states = zeros(w, dtype, w.programs)

    def publish(state):
        place = f"{states} + {turn}, ({state}).to(tl.{dtype})"
        w.emit(w.pick(f"tl.store({place})", f"tl.store({place}, cache_modifier='.cg')", f"tl.atomic_xchg({place})"))

    def absorb():
        w.emit(f"{before} += {relayed(w, f'({state} >> 2)')}")
        w.emit(f"{other} = tl.where({state} % 4 == 2, -1, {other} - 1)")

    turn = w.let("s", f"tl.atomic_add({zeros(w, 'int32', 1)}, 1)") if w.chance(0.25) else "pid"
    tile, offsets, count = own_tile(w, turn)
    own = w.let("s", f"tl.sum({tile.text}) & 255")
    publish(f"4 * {own} + 1")
    before, other = w.let("c", "0"), w.let("c", f"{turn} - 1")
    with w.compound(f"while {other} >= 0:"):
        place = f"{states} + {other}"
        if w.chance(0.6):
            state = w.let("s", f"{glance(w, place)}.to(tl.int32)")
            with w.compound(f"while {state} == 0:"):
                again = f"{poll(w, place, dtype)}.to(tl.int32)"
                w.emit(f"{state} = {relayed(w, w.let('s', again)) if w.chance(0.3) else again}")
            absorb()
        else:
            state = w.let("s", f"{poll(w, place, dtype)}.to(tl.int32)")
            with w.compound(f"if {state} != 0:"):
                absorb()
    publish(f"4 * ({before} + {own}) + 2")
    w.emit(f"tl.store({zeros(w, 'int32', w.programs * count)} + {offsets}, {before} + tl.cumsum({tile.text}, 0))")


def skipped_atomic(w):
    """A running maximum, which is updated only if a look at it shows the need."""
    dtype, slots, trip = w.pick("int32", "int32", "int64", "float32"), w.pick(1, 1, 2, 4), w.name("k")
    best, (tile, _, _), total = zeros(w, dtype, slots), own_tile(w), w.let("c", "0")
    with w.compound(f"for {trip} in range({w.number(w.pick(2, 4, 8)).text}):"):
        place = f"{best} + {trip} % {slots}"
        own = w.let("s", f"{trip} * 64 + (tl.sum({tile.text} * ({trip} + 1)) & 127)")
        seen = w.let("s", glance(w, place))
        if dtype == "float32" or w.chance(0.7):
            with w.compound(f"if {seen} < {own}:"):
                order = w.pick("", ", sem='relaxed'")
                w.emit(f"tl.atomic_max({place}, {relayed(w, own)}.to(tl.{dtype}){order})")
        else:
            with w.compound(f"while {seen} < {own}:"):
                w.emit(f"{seen} = tl.atomic_cas({place}, {seen}, {relayed(w, own)}.to(tl.{dtype}))")
        w.emit(f"{total} += {relayed(w, own)}")
    w.define(Value(total, "int32"))


def moving_counter(w):
    """Whatever a program sees of a counter that all keep raising, it sees one value: the differences are 0."""
    dtype, trip, count = w.pick("int32", "int32", "int64", "float32"), w.name("k"), w.pick(256, 1024)
    counter, total = zeros(w, dtype, 1), w.let("c", f"tl.zeros([{count}], tl.int32)")
    with w.compound(f"for {trip} in range({w.number(w.pick(2, 4, 8)).text}):"):
        w.emit(f"tl.atomic_add({counter}, 1, sem='relaxed')")
        seen = w.let("s", f"{glance(w, counter)}.to(tl.int32)")
        if w.chance(0.5):
            w.emit(f"{total} += {seen} - {relayed(w, seen)}")
        else:
            with w.compound(f"if {seen} % 2 == 0:"):
                w.emit(f"{total} += {relayed(w, trip)} - {trip}")
        w.emit(f"{total} += {relayed(w, trip)}")
    w.define(Value(total, "int32", (count,)))


def hand_over(w):
    """Each program fills its band and raises a flag, then waits for the previous band and reads it."""
    product, dtype = plan_product(w, 0.1), w.pick("int32", "float32")
    flags, previous = zeros(w, dtype, w.programs), w.let("s", "tl.maximum(pid - 1, 0)")
    refill(w, product, renamed(w, product.left))
    if w.chance(0.5):
        w.emit("tl.debug_barrier()")
    order = w.pick("", ", sem='release'")
    w.emit(f"tl.atomic_{w.pick('xchg', 'add', 'max')}({flags} + pid, 1{order})")
    with w.compound(f"while {acquire(w, f'{flags} + {previous}', dtype)} == 0:"):
        w.emit("pass")
    if w.chance(0.7):
        multiply(w, product, previous)
    else:
        corner, shape, cuts = product.left_tile(previous, "0", True)
        w.define(Value(load_tile(w, product.left, corner, shape, cuts), product.kind.left, shape))


def locked_sum(w):
    """Under a lock, the first program stores its tile and the others add theirs."""
    lock, visits, (tile, _, count) = zeros(w, "int32", 1), zeros(w, "int32", 1), own_tile(w)
    places = f"{new_array(w, 'y', 'int32', Index('', 0, count - 1))} + {ramp(tile.shape)}"
    with w.compound(f"while tl.atomic_cas({lock}, 0, 1) == 1:"):
        w.emit("pass")
    seen = w.let("s", glance(w, visits))
    with w.compound(f"if {seen} != 0:"):
        w.emit(f"{tile.text} += tl.load({places})")
    w.emit(f"tl.store({places}, {tile.text}); tl.store({visits}, {relayed(w, seen)} + 1)")
    w.emit(f"{'tl.debug_barrier(); ' * w.chance(0.5)}tl.atomic_xchg({lock}, 0)")


def last_one_sums(w):
    """The program that finishes last adds up what all have stored."""
    dtype, (tile, _, _), padded = w.pick("int32", "float32"), own_tile(w), 1 << w.programs.bit_length()
    parts, done = zeros(w, "int32", w.programs), zeros(w, dtype, 1)
    w.emit(f"tl.store({parts} + pid, tl.sum({tile.text}))")
    with w.compound(f"if tl.atomic_add({done}, 1) == {w.number(w.programs - 1).text}:"):
        index = f"tl.arange(0, {padded})"
        total = w.let("s", f"tl.sum(tl.load({parts} + {index}, {index} < {w.programs}, 0))")
        w.emit(f"tl.store({zeros(w, 'int32', 1)}, {relayed(w, total)})")


PROTOCOLS = {look_back: 6, skipped_atomic: 4, moving_counter: 3, hand_over: 4, locked_sum: 1, last_one_sums: 1}


def signal(w):
    with w.whole():
        w.weighted(PROTOCOLS)(w)
