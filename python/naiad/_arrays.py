"""Where an array of any library lies, and what it holds. No library is imported: an array shows that its own is."""

import sys
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from . import _cuda, _native
from ._streams import LEGACY_STREAM
from .language._types import canonical_type, dtype

ON_HOST = -1
NOWHERE = -2  # for a stand-in with no memory
FIRST_PAGE = 4096  # a lower address is a stand-in's, which only tells an alignment

# By the names that PyTorch, NumPy and ml_dtypes give them.
FP8_TYPES = {"float8_e4m3fn": "fp8e4nv", "float8_e5m2": "fp8e5"}
# By DLDataTypeCode.
DLPACK_KINDS = {0: "i", 1: "u", 2: "f", 6: "b"}
DLPACK_TYPES = {(4, 16): "bf16", (10, 8): "fp8e4nv", (12, 8): "fp8e5"}
DLPACK_HOST_DEVICES, DLPACK_CUDA_DEVICES = (1, 3), (2, 13)
# By the letters of the struct module.
BUFFER_KINDS = {"?": "b"} | dict.fromkeys("bhilqn", "i") | dict.fromkeys("BHILQN", "u") | dict.fromkeys("efd", "f")


class Array(NamedTuple):
    address: int
    type: str  # a pointer's, such as "*fp16"
    device: int = ON_HOST
    get_stream: int | Callable[[int], int] = _cuda.current_stream  # a stream, or what gives a card's current one
    must_wait: bool = True  # the array's library would not see work that is still queued on that stream
    begin: int = 0  # with `size`: the storage, if it is known, which a kernel on the host must stay within
    size: int = 0
    span: tuple[int, int] = (0, 0)  # likewise, the part of it by which overlap is judged
    export: object = None  # a capsule or a view, which must last until the kernel has run


quick_arrays: dict[type, tuple[dict[Any, str], Callable[[int], int] | None, object]] = {}
"""Tensor classes that the extension reads unaided: the pointer type of each dtype met so far, the stream, and DLPack's
C functions if the class has them."""

_pointer_types: dict[Any, str] = {}


def pointer_type_of(element: Any) -> str:
    """From a dtype of any library."""
    if element not in _pointer_types:
        name = element.name if isinstance(element, dtype) else str(element).rpartition(".")[2]
        canonical = FP8_TYPES.get(name) or canonical_type(name)
        if canonical is None:
            raise TypeError(f"arrays of {element} are not supported")
        _pointer_types.setdefault(element, sys.intern("*" + canonical))
    return _pointer_types[element]


def _pointer_to(kind: str, bits: int) -> str:
    return pointer_type_of({"b": "bool", "i": f"int{bits}", "u": f"uint{bits}", "f": f"float{bits}"}.get(kind, kind))


def _to_constants(pointer: str) -> str:
    """Memory that must not be written takes a pointer to constants, which turns a store into a compile error."""
    return "*k" + pointer[1:]


def span(
    address: int, shape: Sequence[int], strides: Sequence[int] | None, item: int, unit: int = 1
) -> tuple[int, int]:
    """`strides` count `unit` bytes, or are None for a dense array.

    A view of one element or none is how programs write a bare pointer, so it says nothing of what a kernel reaches.
    """
    begin, size = _native.extent(address, shape, strides, item, unit)
    return (begin, size) if size > item else (0, 0)


def _from_torch(tensor: Any, torch: Any) -> Array:
    pointer, device = pointer_type_of(tensor.dtype), tensor.device
    if device.type not in ("cuda", "cpu"):
        raise ValueError(f"the tensor is on the device '{device}', and kernels run on CUDA devices and the host")
    on_card, kind = device.type == "cuda", type(tensor)
    get_stream = torch._C._cuda_getCurrentRawStream if on_card else None  # none until a tensor on a card is met
    if kind in (torch.Tensor, torch.nn.Parameter) and (on_card or kind not in quick_arrays):
        quick_arrays[kind] = _pointer_types, get_stream, getattr(kind, "__dlpack_c_exchange_api__", None)
    address, item = tensor.data_ptr(), tensor.element_size()
    reach = (0, 0) if tensor.is_nested else span(address, tensor.shape, tensor.stride(), item, item)
    if get_stream and (reach[0] or not address):
        return Array(address, pointer, device.index, get_stream, must_wait=False, span=reach)
    storage = tensor.untyped_storage()
    array = Array(address, pointer, must_wait=False, begin=storage.data_ptr(), size=storage.nbytes(), span=reach)
    return array._replace(device=device.index, get_stream=get_stream) if get_stream else array


def _from_numpy(array: Any, numpy: Any) -> Array:
    address, is_read_only = array.__array_interface__["data"]
    pointer = pointer_type_of(array.dtype)
    whole = array
    while isinstance(whole.base, numpy.ndarray):
        whole = whole.base
    start = address if whole is array else whole.__array_interface__["data"][0]
    begin, size = _native.extent(start, whole.shape, whole.strides, whole.itemsize)
    reach = span(address, array.shape, array.strides, array.itemsize)
    return Array(address, _to_constants(pointer) if is_read_only else pointer, begin=begin, size=size, span=reach)


def _from_cupy(array: Any, cupy: Any) -> Array:
    reach = span(array.data.ptr, array.shape, array.strides, array.itemsize)
    return Array(array.data.ptr, pointer_type_of(array.dtype), array.device.id, _cuda.cupy_stream, False, span=reach)


def _from_jax(array: Any, jax: Any) -> Array:
    """JAX does not show its streams, so a launch waits for the array, and the caller for the launch."""
    if isinstance(array, jax.core.Tracer):
        raise TypeError("a kernel cannot be launched while JAX is tracing")
    device, *others = array.devices()
    if others or device.platform not in ("cpu", "gpu"):
        raise ValueError("a JAX array must lie on one CUDA device or on the host")
    address, pointer = array.block_until_ready().unsafe_buffer_pointer(), pointer_type_of(array.dtype)
    if device.platform == "cpu":
        return Array(address, pointer, begin=address, size=array.nbytes)
    return Array(address, pointer, device.local_hardware_id, begin=address, size=array.nbytes)


def _from_data_ptr(value: Any) -> Array:
    """An object that wraps an array, or only poses as one."""
    base = getattr(value, "base", None)
    inner = None if base is None else describe(base)
    pointer = pointer_type_of(value.dtype)
    # Asking such a base twice might give two copies.
    address = inner.address if inner is not None and inner.export is not None else value.data_ptr()
    if inner is not None:
        return inner._replace(address=address, type=pointer, span=inner.span if address == inner.address else (0, 0))
    device = getattr(value, "device", None)
    reach = (address if address < FIRST_PAGE else 0, 0)
    if address >= FIRST_PAGE and all(hasattr(value, name) for name in ("shape", "stride", "element_size")):
        reach = span(address, value.shape, value.stride(), value.element_size(), value.element_size())
    if getattr(device, "type", None) == "cuda":
        index = getattr(device, "index", None)
        return Array(address, pointer, _cuda.current_device() if index is None else index, must_wait=False, span=reach)
    return Array(address, pointer, NOWHERE if device is None else ON_HOST, must_wait=False, span=reach)


def _from_cuda_array_interface(value: Any, interface: dict[str, Any]) -> Array:
    (address, is_read_only), code, stream = interface["data"], interface["typestr"], interface.get("stream")
    pointer = pointer_type_of(value.dtype) if code[1] == "V" else _pointer_to(code[1], 8 * int(code[2:]))
    reach = span(address, interface["shape"], interface.get("strides"), int(code[2:]))
    pointer = _to_constants(pointer) if is_read_only else pointer
    get_stream = _cuda.current_stream if stream is None else int(stream)
    return Array(address, pointer, _cuda.device_of(address), get_stream, must_wait=False, span=reach)


def _from_dlpack(value: Any) -> Array:
    device_type, device = value.__dlpack_device__()
    on_card = device_type in DLPACK_CUDA_DEVICES
    if not on_card and device_type not in DLPACK_HOST_DEVICES:
        raise ValueError(f"the array is on DLPack device type {int(device_type)}, which is neither CUDA nor the host")
    stream = _cuda.current_stream(device) if on_card else 0
    capsule = value.__dlpack__(stream=stream or LEGACY_STREAM) if on_card else value.__dlpack__()
    address, _, _, (code, bits, lanes), shape, strides = _native.read_dlpack(capsule)
    if lanes != 1 or (code not in DLPACK_KINDS and (code, bits) not in DLPACK_TYPES):
        raise TypeError(f"arrays of DLPack type {code} with {lanes} x {bits} bits are not supported")
    pointer = _pointer_to(DLPACK_TYPES.get((code, bits)) or DLPACK_KINDS[code], bits)
    item = bits // 8
    if on_card:
        return Array(address, pointer, device, stream, span=span(address, shape, strides, item, item), export=capsule)
    begin, size = _native.extent(address, shape, strides, item, item)
    return Array(address, pointer, begin=begin, size=size, export=capsule)


def _from_buffer(view: memoryview) -> Array:
    kind = BUFFER_KINDS.get(view.format.lstrip("@=<"))
    if kind is None:
        raise TypeError(f"buffers of the format '{view.format}' are not supported")
    address, pointer = _native.buffer_address(view), _pointer_to(kind, 8 * view.itemsize)
    begin, size = _native.extent(address, view.shape or (), view.strides, view.itemsize)
    return Array(address, _to_constants(pointer) if view.readonly else pointer, begin=begin, size=size, export=view)


LIBRARIES = (
    ("torch", "Tensor", _from_torch),
    ("numpy", "ndarray", _from_numpy),
    ("cupy", "ndarray", _from_cupy),
    ("jax", "Array", _from_jax),
)


def describe(value: Any) -> Array | None:
    """None if `value` is no array."""
    for module_name, class_name, read in LIBRARIES:
        module = sys.modules.get(module_name)
        if module and isinstance(value, getattr(module, class_name, ())):
            return read(value, module)
    if hasattr(value, "data_ptr") and hasattr(value, "dtype"):
        return _from_data_ptr(value)
    if interface := getattr(value, "__cuda_array_interface__", None):
        return _from_cuda_array_interface(value, interface)
    if hasattr(value, "__dlpack__"):
        return _from_dlpack(value)
    try:
        view = memoryview(value)
    except TypeError:
        return None
    return _from_buffer(view)


def clone(array: Any) -> Any:
    return array.clone() if hasattr(array, "clone") else array.copy()


def assign(array: Any, source: Any) -> None:
    if hasattr(array, "copy_"):
        array.copy_(source)
    else:
        array[...] = source


def zero(array: Any) -> None:
    if hasattr(array, "zero_"):
        array.zero_()
    else:
        array[...] = 0
