"""What a function was compiled for, as JSON, so that another process can compile it before it is needed."""

import functools
import sys
from collections import namedtuple
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from .._options import OPTION_NAMES, Options
from .._parameters import Descriptor, Variable
from .._source import JITCallable
from ..backends.compiler import GPUTarget
from ..compiler._signature import SIZES, ASTSource, Path
from ..language._constexpr import constexpr, unwrap
from ..language._types import dtype, from_signature
from ..tools.tensor_descriptor import TensorDescriptor
from ._wrappers import MockTensor

if TYPE_CHECKING:
    from .jit import JITFunction


def _encode(value: Any) -> Any:
    value = unwrap(value)
    if isinstance(value, dtype):
        return {"dtype": value._signature}
    if isinstance(value, JITCallable):
        return {"function": [value.__module__, value.__qualname__]}
    if isinstance(value, tuple):
        named = [type(value).__module__, type(value).__qualname__, value._fields] if hasattr(value, "_fields") else None
        return {"tuple": [_encode(item) for item in value], "named": named}
    if isinstance(value, list):
        return [_encode(item) for item in value]
    return value if type(value) in (type(None), bool, int, float, str) else {"opaque": repr(value)}


def _find(module: str, name: str) -> Any:
    found = sys.modules.get(module)
    for part in name.split("."):
        found = getattr(found, part, None)
    return found


def _decode(value: Any) -> Any:
    if isinstance(value, list):
        return [_decode(item) for item in value]
    if not isinstance(value, dict):
        return value
    if "dtype" in value:
        return from_signature(value["dtype"])
    if "tuple" in value:
        items, named = _decode(value["tuple"]), value["named"]
        return (_find(*named[:2]) or namedtuple("tuple", named[2]))(*items) if named else tuple(items)
    if "function" in value and (function := _find(*value["function"])):
        return function
    raise ValueError(f"cannot preload a kernel for the constant {next(iter(value.values()))}")


def serialize_specialization_data(
    name: str,
    signature: Mapping[str, Any],
    constants: Mapping[Path, Any],
    attrs: Mapping[Path, Any],
    options: Options,
    key: str,
    target: GPUTarget,
) -> str:
    """What `JITFunction.preload` takes. The hooks around a compilation are given it."""
    import json

    return json.dumps(
        {
            "name": name,
            "signature": {parameter: _encode(entry) for parameter, entry in signature.items()},
            "constants": [[path, _encode(value)] for path, value in constants.items()],
            "attrs": list(attrs.items()),
            "options": {option: value for option, value in vars(options).items() if option in OPTION_NAMES},
            "key": key,
            "target": target._asdict(),
        }
    )


class _MockAddress(MockTensor):
    def __init__(self, element: dtype, address: int) -> None:
        super().__init__(element)
        self.data_ptr = lambda: address  # type: ignore[method-assign]


def _example(source: ASTSource, path: Path, entry: Any) -> Any:
    """An argument for which a launch would compile the same as for this entry of the signature."""
    value = source._value(path, entry)
    if isinstance(value, Descriptor):
        sizes, rank = source._attribute(path, SIZES, None), len(value.block_shape)
        base = MockTensor(from_signature(value.element))
        return TensorDescriptor(base, sizes[:rank], sizes[rank:], value.block_shape, value.padding, value.rounds)
    if not isinstance(value, Variable):  # in a tuple, a bare number would be an argument, as a 1 most likely was
        return constexpr(value) if len(path) > 1 and not (type(value) is int and value == 1) else value
    number = value.divisor or 3
    if value.type[0] == "*":
        return _MockAddress(from_signature(value.type.lstrip("*k")), number)
    examples = {"i1": True, "u1": True, "i64": number + (1 << 32), "u64": number + (1 << 63)}
    return examples.get(value.type, number if value.type[0] in "iu" else 0.0)


def example_call(function: "JITFunction[Any]", text: str) -> tuple[tuple[Any, ...], dict[str, Any]]:
    """Arguments and options of the kind that `serialize_specialization_data` wrote of."""
    import json

    data = json.loads(text)
    if data["name"] != function._fn_name:
        raise ValueError(f"cannot preload {function._fn_name} from the data of {data['name']}")
    source = ASTSource(
        function,
        {parameter: _decode(entry) for parameter, entry in data["signature"].items()},
        {tuple(path): _decode(value) for path, value in data["constants"]},
        {tuple(path): attributes for path, attributes in data["attrs"]},
    )
    return source._map(functools.partial(_example, source)), data["options"]
