"""PyTorch tensors in the microscaling formats that `tl.dot_scaled` reads: E2M1 elements and E8M0 scales."""

import math
from collections.abc import Sequence
from typing import Any

__all__ = ["MXFP4Tensor", "MXScaleTensor", "fp8e8m0_to_float32"]

E2M1_MAGNITUDES = 0.0, 0.5, 1.0, 1.5, 2.0, 3.0, 4.0, 6.0
E2M1_SIGN = 8
E8M0_BIAS, E8M0_NAN = 127, 255


class _Codes:
    """`data` has a byte for each number. It is encoded from floats, or else made by `random` for the given `size`."""

    def __init__(self, data: Any = None, size: int | tuple[int, ...] | None = None, device: Any = None) -> None:
        if data is not None:
            self.size, self.device, self.data = tuple(data.shape), data.device, self._encode(data.float()).byte()
        elif size is not None:
            self.size, self.device = size if isinstance(size, tuple) else (size,), device
        else:
            raise ValueError(f"{type(self).__name__} needs data or a size")

    def _encode(self, values: Any) -> Any:
        raise NotImplementedError

    def _draw(self, first: int, last: int) -> Any:
        import torch

        self.data = torch.randint(first, last + 1, self.size, dtype=torch.uint8, device=self.device)
        return self


class MXFP4Tensor(_Codes):
    def _encode(self, values: Any) -> Any:
        """To the nearest, ties to even. What is too large, or NaN, gets the largest magnitude."""
        size = values.abs().nan_to_num(math.inf)
        codes = values.signbit() * E2M1_SIGN
        for code in range(1, len(E2M1_MAGNITUDES)):
            middle = (E2M1_MAGNITUDES[code - 1] + E2M1_MAGNITUDES[code]) / 2
            codes += size > middle if code % 2 else size >= middle
        return codes

    def random(self) -> Any:
        return self._draw(0, 2 * E2M1_SIGN - 1)

    def to(self, dtype: Any) -> Any:
        table = self.data.new_tensor([sign * size for sign in (1, -1) for size in E2M1_MAGNITUDES], dtype=dtype)
        return table[self.data.int()]

    def to_packed_tensor(self, dim: int) -> Any:
        """Two neighbours along `dim` in each byte, the first in its low half."""
        last = self.data.movedim(dim, -1)
        packed = last[..., ::2].clone()
        packed[..., : last.shape[-1] // 2] |= last[..., 1::2] << 4
        return packed.movedim(-1, dim).contiguous()

    def unpack_packed_tensor(self, packed_tensor: Any, dim: int, original_shape: Sequence[int]) -> Any:
        last = packed_tensor.movedim(dim, -1)
        halves = last[..., None] >> last.new_tensor([0, 4]) & 15
        return halves.flatten(-2)[..., : original_shape[dim]].movedim(-1, dim).contiguous()


def fp8e8m0_to_float32(scale: Any) -> Any:
    import torch

    powers = [2.0 ** (code - E8M0_BIAS) for code in range(E8M0_NAN)]
    return scale.new_tensor([*powers, math.nan], dtype=torch.float32)[scale.view(torch.uint8).int()]


class MXScaleTensor(_Codes):
    def _encode(self, values: Any) -> Any:
        """Down to a power of two. What is not positive and finite is NaN."""
        codes = (values.frexp().exponent - 1 + E8M0_BIAS).clamp(0, E8M0_NAN - 1)
        return codes.where(values.isfinite() & (values > 0), E8M0_NAN)

    def random(self, low: float | None = None, high: float | None = None) -> Any:
        def code(bound: float) -> int:
            return min(max(int(math.log2(bound)) + E8M0_BIAS, 0), E8M0_NAN - 1)

        return self._draw(0 if low is None else code(low), E8M0_NAN - 1 if high is None else code(high))

    def to(self, dtype: Any) -> Any:
        return fp8e8m0_to_float32(self.data).to(dtype)
