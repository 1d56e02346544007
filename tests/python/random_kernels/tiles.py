"""Products whose programs each take one tile of a shared output, so that neighbours can be merged."""

from . import dots
from .matrices import load_tile, new_matrix, store_tile
from .products import BOUND
from .sweeps import choose_length, sweep, sweep_all


def number_tiles(w, down, across):
    """A program's row and column of tiles."""
    if w.grid == (down, across) and w.chance(0.8):
        return "tl.program_id(0)", "tl.program_id(1)"
    if w.chance(0.15):
        row = w.let("s", f"pid // {w.number(across).text}")
        return row, w.let("s", f"pid - {row} * {across}")
    band = w.pick(1, 2, 4, down)
    top = w.let("s", f"pid // {w.number(band * across).text} * {band}")
    height, within = w.let("s", f"tl.minimum({w.number(down).text} - {top}, {band})"), f"(pid % {band * across})"
    row = f"{top} + {w.pick(within, 'pid')} % {height}"
    if w.chance(0.2):
        row = f"{down - 1} - ({row})"
    return w.let("s", row), w.let("s", f"{within} // {height}")


def tiled_product(w):
    kind = dots.choose_kind(w)
    height, width, block = w.pick(16, 32, 64, 64), w.pick(16, 32, 64), w.pick(32, 32, 64)
    down = w.pick(*[count for count in range(1, w.programs + 1) if w.programs % count == 0])
    across = w.programs // down
    row, column = number_tiles(w, down, across)
    # A grid may stop short of the array, and an array of the grid.
    rows, columns = (w.number(extent + w.pick(0, 0, 0, -8, -11, 40)) for extent in (down * height, across * width))
    cuts = (0,) * (rows.low < down * height or w.chance(0.3)), (1,) * (columns.low < across * width or w.chance(0.3))
    depth, is_odd = choose_length(w, block, w.pick(1, 2, 3)), w.quirk(0.3)
    left = new_matrix(w, kind.left, (rows, depth), BOUND, is_odd and w.chance(0.5))
    right = new_matrix(w, kind.right, (depth, columns), BOUND, is_odd)
    out = new_matrix(w, kind.result, (rows, columns), BOUND)
    corner = f"{row} * {height}", f"{column} * {width}"
    total = dots.new_accumulator(w, kind, (height, width)).text

    def write_block(first, is_cut):
        a = load_tile(w, left, (corner[0], first), (height, block), cuts[0] + (1,) * is_cut)
        b = load_tile(w, right, (first, corner[1]), (block, width), (0,) * is_cut + cuts[1])
        w.emit(f"{total} = tl.dot({a}, {b}, {total}{kind.options})")

    edge = w.pick(*corner)
    if w.chance(0.7):
        sweep_all(w, depth, block, write_block)
    else:  # a triangle
        start = w.let("s", w.pick("0", "0", f"tl.maximum({edge} - {block}, 0) // {block} * {block}"))
        stop = f"tl.minimum({edge} + {w.pick(16, block, 64)}, {depth.text})"
        stop += w.pick("", "", f" if {w.pick(row, column)} != 1 else {depth.text}")
        sweep(w, start, w.let("s", stop), block, write_block)
    shape, both = (height, width), cuts[0] + cuts[1]
    value = total + w.pick("", "", f" + ({row} - 2 * {column}).to(tl.{kind.result})")
    if w.chance(0.2):
        value += f" + {load_tile(w, out, corner, shape, both)}"
    if w.chance(0.3):
        tests = f"{edge} >= 64", f"{row} == 1", f"({corner[0]} > 40) | ({column} >= 2)", f"{column} < 1"
        w.emit(f"if {w.pick(*tests)}: return")
    store_tile(w, out, corner, shape, both, value)
