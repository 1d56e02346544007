"""Matrix products and attention as they are usually written: each program has a band of rows."""

from typing import NamedTuple

from . import dots
from .matrices import Matrix, load_tile, new_matrix, run_from
from .sweeps import choose_length, sweep, sweep_all
from .writer import Index, Value

BOUND = dots.OPERAND_BOUND


class Product(NamedTuple):
    kind: dots.Kind
    height: int
    width: int
    block: int
    depth: Index
    left: Matrix

    def left_tile(self, band, first, is_cut):
        """The corner, shape and cuts of a tile of the left operand."""
        return (f"{band} * {self.height}", first), (self.height, self.block), (1,) * is_cut


def plan_product(w, odd_chance):
    kind, (height, width) = dots.choose_kind(w), dots.choose_shape(w)[-2:]
    block = 64 if w.is_large else dots.choose_extent(w, 32, 64, 64)
    if w.is_crowded and not w.is_large:
        height, width = min(height, 64), min(width, 32)
    trips = w.pick(2, 3, 4) if w.is_large else w.pick(1, 2, 2, 3)
    depth = choose_length(w, block, trips if w.is_crowded else w.pick(trips, trips, 4, 5, 8))
    left = new_matrix(w, kind.left, (w.number(w.programs * height), depth), BOUND, w.chance(odd_chance))
    return Product(kind, height, width, block, depth, left)


def multiply(w, product, band="pid", odd_chance=0.1, end_trip=None):
    """Define a band of the left operand times a new matrix. `end_trip` takes the first index of the trip."""
    kind, height, width, block, depth, left = product
    transposed = w.chance(0.3)
    order = slice(None, None, -1 if transposed else 1)
    right = new_matrix(w, kind.right, (depth, w.number(width))[order], BOUND, w.chance(odd_chance))
    total = dots.new_accumulator(w, kind, (height, width))

    def write_block(first, is_cut):
        a = load_tile(w, left, *product.left_tile(band, first, is_cut))
        b = load_tile(w, right, (first, "0")[order], (block, width)[order], (int(transposed),) * is_cut, transposed)
        w.emit(f"{total.text} = tl.dot({a}, {b}, {total.text}{kind.options})")
        if end_trip:
            end_trip(first)

    sweep_all(w, depth, block, write_block)
    w.define(total)


def plain_product(w):
    odd_chance = 0.15 if w.is_large else 0.35
    multiply(w, plan_product(w, odd_chance), odd_chance=odd_chance)


def power_of_two(w, exponent):
    """Of a small whole number, for which even the approximate function is exact."""
    return w.pick(f"tl.exp2({exponent})", f"((({exponent}).to(tl.int32) + 127) << 23).to(tl.float32, bitcast=True)")


def attention(w, is_long=False):
    """A running softmax in base 2, of scores from 0 to 3: every weight is a multiple of 1/8, so all sums are exact."""
    w.has_dots = True
    dtype = w.pick("float16", "float16", "bfloat16", *["float32"] * (not w.is_large))
    height = 16 if is_long else 128 if w.is_large else dots.choose_extent(w, 16, 32, 64, 64, 128)
    block, size = (w.pick(64, 128) if w.is_large else dots.choose_extent(w, 16, 32, 64, 64) for _ in range(2))
    length, is_odd = (
        choose_length(w, block, w.random.randint(1, 2500 // block) if is_long else w.pick(1, 2, 3, 4)),
        w.quirk(0.3),
    )
    queries = new_matrix(w, dtype, (w.number(w.programs * height), w.number(size)), BOUND, is_odd)
    keys, values = (new_matrix(w, dtype, (length, w.number(size)), BOUND, is_odd) for _ in range(2))

    start, stop, is_causal = "0", length.text, w.chance(0.35)
    if is_causal:
        stop = w.let("s", f"tl.minimum((pid + 1) * {height}, {stop})")
    if w.chance(0.25):
        start = w.let("s", f"tl.maximum({stop} - {w.number(w.random.randint(1, 3 * block)).text}, 0)")
    query = load_tile(w, queries, (f"pid * {height}", "0"), (height, size))
    top, weight = (w.let("c", f"tl.zeros([{height}], tl.float32)") for _ in range(2))
    total = w.let("acc", f"tl.zeros([{height}, {size}], tl.float32)")
    to_score = w.pick("tl.clamp({}, 0.0, 3.0)", "({}.to(tl.int32) & 3).to(tl.float32)")

    def write_block(first, is_cut):
        tile = (first, "0"), (block, size), (0,) * is_cut
        scores = w.let("t", to_score.format(f"tl.dot({query}, {load_tile(w, keys, *tile, transposed=True)})"))
        columns = w.let("i", run_from(w, first, block))
        tests = [f"({columns}[None, :] < {stop})"] * is_cut
        tests += [f"({columns}[None, :] <= {run_from(w, f'pid * {height}', height)}[:, None])"] * is_causal
        if tests:
            w.emit(f"{scores} = tl.where({' & '.join(tests)}, {scores}, float('-inf'))")
        new_top = w.let("t", f"tl.maximum({top}, tl.max({scores}, 1))")
        weights = w.let("t", f"tl.exp2({scores} - {new_top}[:, None])")
        scale = w.let("t", power_of_two(w, f"{top} - {new_top}"))
        w.emit(f"{weight} = {weight} * {scale} + tl.sum({weights}, 1); {top} = {new_top}")
        pair = f"{weights}.to(tl.{dtype}), {load_tile(w, values, *tile)}"
        w.emit(f"{total} = tl.dot({pair}, {total} * {scale}[:, None])")

    sweep(w, start, stop, block, write_block)
    w.define(Value(f"tl.div_rn({total}, tl.maximum({weight}, 0.125)[:, None])", "float32", (height, size)))
    if w.chance(0.5):
        w.define(Value(f"{top} + {weight}", "float32", (height,)))
