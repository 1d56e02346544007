"""Arrays of rows that several statements share, under one name or more, and the ways to spell a tile of one."""

from typing import NamedTuple

from .arrays import ANY, Buffer, Described, size_of
from .boxes import DESCRIPTOR_ALIGNMENT
from .indices import with_false_hints
from .storage import another_name, new_shared_array
from .writer import Index, along


class Matrix(NamedTuple):
    pointer: str
    buffer: Buffer
    extents: tuple  # of Index
    stride: Index

    def is_aligned(self):
        size = size_of(self.buffer.dtype)
        return all(count * size % DESCRIPTOR_ALIGNMENT == 0 for count in (self.buffer.start, self.stride.low))


def new_matrix(w, dtype, extents, bound=ANY, is_odd=False):
    """Each extent is an Index with one value. The rows of an odd matrix start at addresses that are not aligned."""
    rows, columns = (extent.low for extent in extents)
    stride = columns + -columns % 16
    if is_odd:
        stride = columns + w.pick(0, 0, 2, 4, 6) | w.chance(0.8)
    pointer = new_shared_array(w, dtype, (rows - 1) * stride + columns, bound, aligned=not is_odd or w.chance(0.4))
    return Matrix(pointer, w.arguments[pointer], extents, w.number(stride, 0.2))


def renamed(w, matrix):
    return matrix._replace(pointer=another_name(w, matrix.pointer))


def locate(w, matrix, indices, cuts):
    """The pointers to a row and a column that broadcast together, and a mask for the axes in `cuts` or None."""
    tests = [f"({indices[axis]} < {matrix.extents[axis].text})" for axis in cuts]
    row = f"{indices[0]}{'.to(tl.int64)' * w.chance(0.15)} * {matrix.stride.text}"
    offsets = w.pick(f"{row} + {indices[1]}", f"({row} + {indices[1]})")
    return f"{matrix.pointer} + {offsets}", " & ".join(tests) or None


def load_at(w, matrix, indices, cuts):
    pointers, mask = locate(w, matrix, indices, cuts)
    return f"tl.load({pointers}, {mask}, 0.0)" if mask else f"tl.load({pointers})"


def store_at(w, matrix, indices, cuts, value):
    pointers, mask = locate(w, matrix, indices, cuts)
    w.emit(f"tl.store({pointers}, {value}, {mask})")


def run_from(w, first, extent):
    return with_false_hints(w, f"({first} + tl.arange(0, {extent}))", (extent,))


def _indices(w, corner, shape, axes=(0, 1)):
    return [along(run_from(w, first, extent), axis, 2) for first, extent, axis in zip(corner, shape, axes, strict=True)]


def _descriptor(w, matrix, shape):
    """One for tiles of this shape, if the matrix allows it and the kernel is so inclined."""
    if not (matrix.is_aligned() and shape[1] % 16 == 0 and w.chance(w.box_chance)):
        return None
    if w.chance(0.5):
        extents = [extent.low for extent in matrix.extents]
        return w.argument("d", Described(matrix.buffer, extents, [matrix.stride.low, 1], list(shape), "zero"))
    return f"tl.make_tensor_descriptor({matrix.pointer}, {_geometry(matrix)}, {list(shape)})"


def _geometry(matrix):
    return f"[{matrix.extents[0].text}, {matrix.extents[1].text}], [{matrix.stride.text}, 1]"


def _block_pointer(matrix, corner, shape):
    return f"tl.make_block_ptr({matrix.pointer}, {_geometry(matrix)}, [{', '.join(corner)}], {list(shape)}, [1, 0])"


def load_tile(w, matrix, corner, shape, cuts=(), transposed=False):
    """Zeros fill what lies beyond an edge in `cuts`. The corner's column must be a multiple of the tile's width."""
    if descriptor := _descriptor(w, matrix, shape):
        text = f"{descriptor}.load([{', '.join(corner)}])"
    elif w.chance(w.box_chance / 3):
        text = f"tl.load({_block_pointer(matrix, corner, shape)}, boundary_check={cuts}, padding_option='zero')"
    elif transposed and w.chance(0.5):
        return w.let("t", load_at(w, matrix, _indices(w, corner, shape, (1, 0)), cuts))
    else:
        text = load_at(w, matrix, _indices(w, corner, shape), cuts)
    return w.let("t", f"tl.trans({text})" if transposed else text)


def store_tile(w, matrix, corner, shape, cuts, value):
    if descriptor := _descriptor(w, matrix, shape):
        w.emit(f"{descriptor}.store([{', '.join(corner)}], {value})")
    elif w.chance(w.box_chance / 3):
        w.emit(f"tl.store({_block_pointer(matrix, corner, shape)}, {value}, boundary_check={cuts})")
    else:
        store_at(w, matrix, _indices(w, corner, shape), cuts, value)
