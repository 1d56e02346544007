"""Most accesses have an array of their own, so that no two race. None is larger than it must be, so that an access
past a mask leaves the array."""

from .arrays import ANY, Buffer
from .writer import Index, literal


def strides_for(w, extents):
    """Strides under which no two elements meet, for rows that are dense, padded or spread."""
    order = list(reversed(range(len(extents))))
    if w.chance(0.3):
        w.random.shuffle(order)
    strides, stride = [0] * len(extents), w.pick(2, 3) if w.quirk(0.15) else 1
    for axis in order:
        strides[axis] = stride
        stride *= extents[axis]
        stride += w.pick(0, 0, 1, 2, 4, -stride % 16 + 8) if w.quirk(0.7) else -stride % 16
    return strides


def new_array(w, prefix, dtype, offsets, bound=ANY, aligned=False):
    """A pointer argument that may be indexed by `offsets`."""
    start = max(-offsets.low, 0)
    start += -start % 16 + (w.pick(1, 2, 4, 8) if not aligned and w.quirk(0.35) else 0)
    return w.argument(prefix, Buffer(dtype, start + max(offsets.high, 0) + 1, start, None if bound == ANY else bound))


def new_shared_array(w, dtype, size, bound, aligned=False):
    """One that `another_name` can be given."""
    name = new_array(w, "z", dtype, Index("", 0, size - 1), bound, aligned)
    w.arguments[name] = w.arguments[name]._replace(storage=name)
    return name


def another_name(w, name):
    """The same pointer, mostly through a new argument: the same array, or a view that starts further on."""
    buffer = w.arguments[name]
    if w.chance(0.15):
        return name
    shift = w.pick(0, 0, 16, (buffer.size - buffer.start) // 32 * 16)
    shift *= buffer.start + shift < buffer.size
    other = w.argument("z", buffer._replace(start=buffer.start + shift))
    return f"({other} - {w.number(shift).text})" if shift else other


def visit_number(w):
    """A number that differs each time the statement being written runs, in any program."""
    visit = w.scopes[0].indices[0] if w.programs > 1 else literal(0)
    for scope in w.scopes:
        if scope.trip:
            visit = scope.trip if visit.text == "0" else visit.times(literal(scope.trip.high + 1)).plus(scope.trip)
    return visit
