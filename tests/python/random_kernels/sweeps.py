"""Loops over a length, a block at a time, whose last block is masked or peeled off."""

from .indices import with_false_hints

LOOP_OPTIONS = (
    *(f", num_stages={n}" for n in (1, 2, 3, 4)),
    ", flatten=True",
    ", loop_unroll_factor=2",
    ", warp_specialize=True",
)


def choose_range(w):
    """A function that a loop runs over, and the end of its arguments."""
    return w.pick(*[("range", "")] * 2, ("tl.range", w.pick(*LOOP_OPTIONS)))


def choose_length(w, block, trips):
    """One that takes so many blocks. It mostly ends between two vectors, or with a block."""
    length = w.random.randint(block * (trips - 1) + 1, block * trips)
    return w.number(length + -length % min(w.pick(1, 1, 4, 8, 8, 16, 16, 16, 16, block), block), 0.15)


def each_block(w, start, stop, block, write_block, is_cut):
    function, options = choose_range(w)
    first = w.name("j")
    with w.compound(f"for {first} in {function}({start}, {stop}, {block}{options}):"):
        if (hinted := with_false_hints(w, first)) != first:
            w.emit(f"{first} = {hinted}")
        write_block(first, is_cut)


def sweep(w, start, stop, block, write_block):
    """`write_block` takes the text of a block's first index, and whether the block may reach past `stop`."""
    if not w.chance(0.15 if w.is_large else 0.35):
        each_block(w, start, stop, block, write_block, True)
        return
    tail = w.let("s", f"{stop} - ({stop} - {start}) % {block}")
    each_block(w, start, tail, block, write_block, False)
    if w.chance(0.3):
        each_block(w, tail, stop, block, write_block, True)
    elif w.chance(0.3):
        write_block(tail, True)
    else:
        with w.compound(f"if {tail} < {stop}:"):
            write_block(tail, True)


def sweep_all(w, length, block, write_block):
    """From 0 to an Index with one value."""
    is_cut = length.low % block != 0 or w.chance(0.5)
    if length.low <= block and w.chance(0.7):
        write_block("0", is_cut)
    elif is_cut:
        sweep(w, "0", length.text, block, write_block)
    else:
        each_block(w, "0", length.text, block, write_block, False)
