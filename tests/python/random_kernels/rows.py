"""Reductions and copies of rows, as norms and losses make them: at odd strides, gathered, and longer than a block."""

from .arrays import ANY, FP8S, is_float
from .indices import with_false_hints
from .matrices import load_at, new_matrix, run_from, store_at
from .storage import new_array
from .sweeps import choose_length, sweep_all
from .writer import Index, Value, along, cast

TABLE_ROWS = 12
DTYPES = {"float16": 6, "bfloat16": 3, "int16": 1, "int8": 2, "uint8": 1, "float8e5": 1, "float32": 2, "int32": 1}
FOLDS = {"sum": "{} + {}", "max": "tl.maximum({}, {})"}


def gathered(w, own, count, is_cut):
    """The rows of a table that this program's labels name."""
    labels = new_array(w, "x", w.pick("int32", "int64"), Index("", 0, count.low - 1), TABLE_ROWS - 1)
    return f"tl.abs(tl.load({labels} + {own}{f', {own} < {count.text}, 0' * is_cut}))"


def reduce_rows(w, is_long=False, is_weighted=False):
    dtype, height = w.weighted(DTYPES), w.pick(1, 1, 1, 1, 2, 4, *(() if is_long else (8, 16, 32, 64)))
    block = w.pick(*(64, 256, 1024) if is_long else (1024, 2048, 4096, 4096, 8192, 8192, 8192)) // height
    trips = w.random.randint(1, min(300, 40000 // block // height)) if is_long else w.pick(1, 2, 2, 3)
    length, is_ragged = choose_length(w, block, trips), height > 1 and w.chance(0.4)
    count = w.number(w.programs * height - is_ragged * w.random.randrange(height), 0.2)
    shape, row_cuts = (height, block)[height == 1 :], (0,) * is_ragged

    own = w.let("i", run_from(w, f"pid * {height}", height)) if height > 1 else "pid"
    gathers = w.chance(0.35)
    rows = w.let("i", with_false_hints(w, gathered(w, own, count, is_ragged), shape[:-1])) if gathers else own
    bound = ANY if not is_float(dtype) else 8 if dtype in FP8S else 100
    source = new_matrix(
        w, dtype, (w.number(TABLE_ROWS) if gathers else count, length), bound, w.chance(0.2 if is_long else 0.9)
    )
    copy = w.chance(0.3) and new_matrix(w, dtype, (count, length), bound, w.chance(0.7))

    weights = is_weighted and new_matrix(w, dtype, (w.number(1), length), 1, True)

    wide, fold, is_late = (
        "float32" if is_float(dtype) else "int32",
        w.pick("sum", "sum", "sum", "max"),
        w.chance(0.5 if is_long else 0.75),
    )
    total = w.let("acc", f"tl.zeros({shape if is_late else shape[:-1]}, tl.{wide})")

    def write_block(first, is_cut):
        columns = along(w.let("i", run_from(w, first, block)), 1, len(shape))
        spread, cuts = "[:, None]" * (height > 1), (1,) * is_cut
        tile = w.let("t", load_at(w, source, (rows + spread, columns), row_cuts * (not gathers) + cuts))
        if copy:
            store_at(w, copy, (own + spread, columns), row_cuts + cuts, tile)
        term = cast(Value(tile, dtype), wide).text
        if weights:
            x = w.let(
                "t", cast(Value(load_at(w, weights, ("tl.zeros((), tl.int32)", columns), cuts), dtype), "float32").text
            )
            term += " * " + cast(Value(f"tl.minimum(tl.abs({x} * {x} * 3 - {x}) - 1, 1)", "float32"), wide).text
        w.emit(f"{total} = {FOLDS[fold].format(total, term if is_late else f'tl.{fold}({term}, -1)')}")

    sweep_all(w, length, block, write_block)
    w.define(Value(f"tl.{fold}({total}, -1)" if is_late else total, wide, shape[:-1], bound * length.low))


def reduce_columns(w):
    """Each program takes so few that it uses only a part of each sector."""
    dtype, width, block = w.weighted(DTYPES), w.pick(1, 1, 2, 4), w.pick(64, 128, 512)
    length, is_ragged = choose_length(w, block, w.random.randint(1, 10)), w.chance(0.4)
    count = w.number(w.programs * width - is_ragged * w.random.randrange(width), 0.2)
    bound = ANY if not is_float(dtype) else 8 if dtype in FP8S else 100
    source = new_matrix(w, dtype, (length, count), bound, w.chance(0.3))
    copy = w.chance(0.3) and new_matrix(w, dtype, (length, count), bound, w.chance(0.3))
    wide, fold = "float32" if is_float(dtype) else "int32", w.pick("sum", "sum", "max")
    own = w.let("i", run_from(w, f"pid * {width}", width))
    total = w.let("acc", f"tl.zeros({(block, width)}, tl.{wide})")

    def write_block(first, is_cut):
        at, cuts = (w.let("i", run_from(w, first, block)) + "[:, None]", own), (0,) * is_cut + (1,) * is_ragged
        tile = w.let("t", load_at(w, source, at, cuts))
        if copy:
            store_at(w, copy, at, cuts, tile)
        w.emit(f"{total} = {FOLDS[fold].format(total, cast(Value(tile, dtype), wide).text)}")

    sweep_all(w, length, block, write_block)
    w.define(Value(f"tl.{fold}({total}, 0)", wide, (width,), bound * length.low))
