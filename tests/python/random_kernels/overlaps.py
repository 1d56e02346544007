"""One array under two names. A program keeps to its own part, and its accesses take effect in the order written."""

from .arrays import ANY
from .indices import ramp
from .matrices import load_tile, new_matrix, renamed, store_tile
from .products import BOUND, multiply, plan_product
from .storage import another_name, new_shared_array
from .sweeps import each_block, sweep_all
from .writer import Value


def refill(w, product, matrix):
    """Copy other numbers over this program's band of the left operand, through `matrix`."""
    source = new_matrix(w, product.kind.left, matrix.extents, BOUND)

    def write_block(first, is_cut):
        tile = product.left_tile("pid", first, is_cut)
        store_tile(w, matrix, *tile, load_tile(w, source, *tile))

    sweep_all(w, product.depth, product.block, write_block)


def staged_product(w):
    """The left operand is written before the loop that reads it, after it, or a trip or two ahead inside it."""
    product = plan_product(w, 0.1)
    written = renamed(w, product.left)
    times = w.pick(*[{"before"}] * 3, {"after"}, {"before", "after"}, {"inside"}, {"inside"})

    def write_ahead(first):
        source = new_matrix(w, product.kind.left, written.extents, BOUND)
        tile = product.left_tile("pid", f"{first} + {product.block * w.pick(1, 1, 2)}", True)
        store_tile(w, written, *tile, load_tile(w, source, *tile))

    if "before" in times:
        refill(w, product, written)
        if w.chance(0.5):
            w.emit("tl.debug_barrier()")
    multiply(w, product, end_trip=write_ahead if "inside" in times else None)
    if "after" in times:
        refill(w, product, written)


def rearranged(w, shape, count):
    own = ramp(shape)
    return w.pick(own, f"({count - 1} - {own})", f"({own} + {count // 2 + 1}) % {count}", f"({own} ^ {count // 2})")


def recurrence(w):
    """Each trip stores, in another arrangement, what the next one loads, or over what it has loaded itself."""
    dtype, shape = w.pick("int32", "int32", "int16", "int64", "uint8"), w.pick((256,), (1024,), (2048,), (32, 32))
    count, trips, ahead = shape[0] ** len(shape), w.pick(1, 2, 3, 5), w.pick(0, 1, 1, 2)
    size = (trips + ahead) * count
    written = new_shared_array(w, dtype, w.programs * size, ANY)
    read, total = another_name(w, written), w.let("acc", f"tl.zeros({shape}, tl.{dtype})")

    def write_block(first, _):
        place = f"pid * {size} + {first}"
        w.emit(f"{total} = {total} * 3 + tl.load({read} + {place} + {rearranged(w, shape, count)})")
        w.emit(f"tl.store({written} + {place} + {ahead * count} + {rearranged(w, shape, count)}, {total} + 1)")

    each_block(w, "0", w.number(trips * count).text, count, write_block, False)
    w.define(Value(total, dtype, shape))


def tiles_in_place(w):
    """Square tiles are transposed from place to place, by pointers, block pointers and descriptors."""
    dtype, side = w.pick("float16", "float32", "int8", "int32"), w.pick(16, 32, 32, 64)
    matrix = new_matrix(w, dtype, (w.number(w.programs * side), w.number(2 * side)), is_odd=w.chance(0.2))
    names = matrix, renamed(w, matrix), renamed(w, matrix)

    def some_tile():
        return w.pick(*names), (f"pid * {side}", w.pick("0", str(side))), (side, side), ()

    for _ in range(w.pick(1, 2, 3)):
        store_tile(w, *some_tile(), load_tile(w, *some_tile(), transposed=True))
    w.define(Value(load_tile(w, *some_tile()), dtype, (side, side)))
