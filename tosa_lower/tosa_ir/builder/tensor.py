"""Methods for convolutions, pooling, matrix products, transforms and reductions.

`pad` is (top, bottom, left, right). `acc_type` defaults to the widest that the types allow.
"""

from collections.abc import Sequence

from tosa_lower.tosa_ir.builder.core import BuilderCore, Parameter, integers
from tosa_lower.tosa_ir.graph import Value
from tosa_lower.tosa_ir.types import DType, NanMode, Op


class TensorMethods(BuilderCore):
    def conv2d(
        self,
        x: Value,
        w: Value,
        bias: Value,
        *,
        pad: Sequence[int] = (0, 0, 0, 0),
        stride: Sequence[int] = (1, 1),
        dilation: Sequence[int] = (1, 1),
        input_zp: Parameter = 0,
        weight_zp: Parameter = 0,
        acc_type: DType | None = None,
        local_bound: bool = False,
    ) -> Value:
        """Weights are [output channels, height, width, input channels]."""
        geometry = {"pad": pad, "stride": stride, "dilation": dilation}
        return self._convolve(
            Op.CONV2D, x, w, bias, input_zp, weight_zp, acc_type, local_bound, geometry
        )

    def conv3d(
        self,
        x: Value,
        w: Value,
        bias: Value,
        *,
        pad: Sequence[int] = (0, 0, 0, 0, 0, 0),
        stride: Sequence[int] = (1, 1, 1),
        dilation: Sequence[int] = (1, 1, 1),
        input_zp: Parameter = 0,
        weight_zp: Parameter = 0,
        acc_type: DType | None = None,
        local_bound: bool = False,
    ) -> Value:
        """Weights are [output channels, depth, height, width, input channels]."""
        geometry = {"pad": pad, "stride": stride, "dilation": dilation}
        return self._convolve(
            Op.CONV3D, x, w, bias, input_zp, weight_zp, acc_type, local_bound, geometry
        )

    def depthwise_conv2d(
        self,
        x: Value,
        w: Value,
        bias: Value,
        *,
        pad: Sequence[int] = (0, 0, 0, 0),
        stride: Sequence[int] = (1, 1),
        dilation: Sequence[int] = (1, 1),
        input_zp: Parameter = 0,
        weight_zp: Parameter = 0,
        acc_type: DType | None = None,
        local_bound: bool = False,
    ) -> Value:
        """Weights are [height, width, channels, multiplier]."""
        geometry = {"pad": pad, "stride": stride, "dilation": dilation}
        return self._convolve(
            Op.DEPTHWISE_CONV2D, x, w, bias, input_zp, weight_zp, acc_type, local_bound, geometry
        )

    def transpose_conv2d(
        self,
        x: Value,
        w: Value,
        bias: Value,
        *,
        out_pad: Sequence[int] = (0, 0, 0, 0),
        stride: Sequence[int] = (1, 1),
        input_zp: Parameter = 0,
        weight_zp: Parameter = 0,
        acc_type: DType | None = None,
        local_bound: bool = False,
    ) -> Value:
        """Weights are as for `conv2d`. A negative `out_pad` crops."""
        geometry = {"out_pad": out_pad, "stride": stride}
        return self._convolve(
            Op.TRANSPOSE_CONV2D, x, w, bias, input_zp, weight_zp, acc_type, local_bound, geometry
        )

    def _convolve(
        self,
        op: Op,
        x: Value,
        w: Value,
        bias: Value,
        input_zp: Parameter,
        weight_zp: Parameter,
        acc_type: DType | None,
        local_bound: bool,
        geometry: dict[str, Sequence[int]],
    ) -> Value:
        inputs = [
            x,
            w,
            bias,
            self._parameter(input_zp, x.dtype),
            self._parameter(weight_zp, w.dtype),
        ]
        attributes = {name: integers(numbers) for name, numbers in geometry.items()}
        return self._infer(
            op, inputs, None, {**attributes, "local_bound": local_bound, "acc_type": acc_type}
        )[0]

    def avg_pool2d(
        self,
        x: Value,
        *,
        kernel: Sequence[int],
        stride: Sequence[int] = (1, 1),
        pad: Sequence[int] = (0, 0, 0, 0),
        input_zp: Parameter = 0,
        output_zp: Parameter = 0,
        acc_type: DType | None = None,
    ) -> Value:
        zero_points = [self._parameter(zp, x.dtype) for zp in (input_zp, output_zp)]
        return self._one(
            Op.AVG_POOL2D,
            x,
            *zero_points,
            kernel=integers(kernel),
            stride=integers(stride),
            pad=integers(pad),
            acc_type=acc_type,
        )

    def max_pool2d(
        self,
        x: Value,
        *,
        kernel: Sequence[int],
        stride: Sequence[int] = (1, 1),
        pad: Sequence[int] = (0, 0, 0, 0),
        nan_mode: NanMode = NanMode.PROPAGATE,
    ) -> Value:
        return self._one(
            Op.MAX_POOL2D,
            x,
            kernel=integers(kernel),
            stride=integers(stride),
            pad=integers(pad),
            nan_mode=nan_mode,
        )

    def matmul(
        self,
        a: Value,
        b: Value,
        *,
        a_zp: Parameter = 0,
        b_zp: Parameter = 0,
        dtype: DType | None = None,
    ) -> Value:
        """[N, H, C] times [N, C, W]. fp16 gives fp32, unless `dtype` asks for fp16."""
        zero_points = self._parameter(a_zp, a.dtype), self._parameter(b_zp, b.dtype)
        return self._one(Op.MATMUL, a, b, *zero_points, dtype=dtype)

    def fft2d(
        self, real: Value, imaginary: Value, *, inverse: bool = False, local_bound: bool = False
    ) -> tuple[Value, Value]:
        attributes = {"inverse": inverse, "local_bound": local_bound}
        real, imaginary = self._infer(Op.FFT2D, [real, imaginary], None, attributes)
        return real, imaginary

    def rfft2d(self, x: Value, *, local_bound: bool = False) -> tuple[Value, Value]:
        real, imaginary = self._infer(Op.RFFT2D, [x], None, {"local_bound": local_bound})
        return real, imaginary

    def argmax(self, x: Value, axis: int, nan_mode: NanMode = NanMode.PROPAGATE) -> Value:
        return self._one(Op.ARGMAX, x, axis=int(axis), nan_mode=nan_mode)

    def reduce_max(self, x: Value, axis: int, nan_mode: NanMode = NanMode.PROPAGATE) -> Value:
        return self._one(Op.REDUCE_MAX, x, axis=int(axis), nan_mode=nan_mode)

    def reduce_min(self, x: Value, axis: int, nan_mode: NanMode = NanMode.PROPAGATE) -> Value:
        return self._one(Op.REDUCE_MIN, x, axis=int(axis), nan_mode=nan_mode)

    def reduce_all(self, x: Value, axis: int) -> Value:
        return self._one(Op.REDUCE_ALL, x, axis=int(axis))

    def reduce_any(self, x: Value, axis: int) -> Value:
        return self._one(Op.REDUCE_ANY, x, axis=int(axis))

    def reduce_product(self, x: Value, axis: int) -> Value:
        return self._one(Op.REDUCE_PRODUCT, x, axis=int(axis))

    def reduce_sum(self, x: Value, axis: int) -> Value:
        return self._one(Op.REDUCE_SUM, x, axis=int(axis))
