"""Operators that compute: value by value, along an axis, or as a product of matrices."""

import functools
import math
import operator
from collections.abc import Callable

import numpy as np

from pipeline.codegen.call import Call, Translator
from pipeline.codegen.values import (
    Function,
    Unwritable,
    Value,
    apply,
    matmul,
    reduce,
    reshape,
    sliced,
    transpose,
)
from pipeline.graph.nodes import input_names


def _comparison(sign: str) -> Function:
    return Function(f"(float)({{}} {sign} {{}})", f"({{}} {sign} {{}}).astype(np.float32)")


ABS = Function("fabsf({})", "np.abs({})")
EXP = Function("expf({})", "np.exp({})")
GREATER = _comparison(">")
LOG = Function("logf({})", "np.log({})")
MAX = Function("fmaxf({}, {})", "np.maximum({}, {})")
MIN = Function("fminf({}, {})", "np.minimum({}, {})")
NEG = Function("(- {})", "-{}")
ROUND = Function("rintf({})", "np.rint({})")
SIGMOID = Function("(1.0f / (1.0f + expf(- {})))", "1 / (1 + np.exp(-{}))")
SQRT = Function("sqrtf({})", "np.sqrt({})")
TRUNC = Function("truncf({})", "np.trunc({})")
FLOOR = Function("floorf({})", "np.floor({})")
UNEQUAL = _comparison("!=")

_FUNCTIONS = {
    "Abs": ABS,
    "Atan": Function("atanf({})", "np.arctan({})"),
    "Ceil": Function("ceilf({})", "np.ceil({})"),
    "Cos": Function("cosf({})", "np.cos({})"),
    "Equal": _comparison("=="),
    "Exp": EXP,
    "Floor": FLOOR,
    "Greater": GREATER,
    "GreaterOrEqual": _comparison(">="),
    "Less": _comparison("<"),
    "LessOrEqual": _comparison("<="),
    "Log": LOG,
    "Neg": NEG,
    "Not": Function("(1.0f - {})", "1 - {}"),
    "Reciprocal": Function("(1.0f / {})", "1 / {}"),
    "Round": ROUND,
    "Sigmoid": SIGMOID,
    "Sin": Function("sinf({})", "np.sin({})"),
    "Sqrt": SQRT,
    "Tanh": Function("tanhf({})", "np.tanh({})"),
    "Where": Function("({} != 0.0f ? {} : {})", "np.where({} != 0, {}, {})"),
    "Xor": UNEQUAL,
}


def _direct(function: Function) -> Translator:
    return lambda call: apply(function, *call.inputs())


def _folded(combine: Callable[[Value, Value], Value]) -> Translator:
    return lambda call: functools.reduce(combine, call.inputs())


def _is_integer(call: Call) -> bool:
    return call.result().dtype.kind in "iu"


def _div(call: Call) -> Value:
    quotient = call.input(0) / call.input(1)
    return apply(TRUNC, quotient) if _is_integer(call) else quotient


def _mod(call: Call) -> Value:
    a, b = call.inputs()
    if call.attribute("fmod", 0):
        return apply(Function("fmodf({}, {})", "np.fmod({}, {})"), a, b)
    return a - apply(FLOOR, a / b) * b


def _pow(call: Call) -> Value:
    x, exponent = call.inputs()
    if exponent.kind == "constant" and exponent.size == 1 and exponent.detail.item() == 2:
        return x * x
    return apply(Function("powf({}, {})", "np.power({}, {})"), x, exponent)


def _cast(call: Call) -> Value:
    x, wanted = call.input(), call.result().dtype
    if wanted == np.bool_:
        return apply(UNEQUAL, x, 0)
    if _is_integer(call):
        return apply(TRUNC, x) if call.sample[input_names(call.node)[0]].dtype.kind == "f" else x
    if wanted not in (np.float32, np.float64):
        raise Unwritable(f"it rounds to {wanted}")
    return x


def _clip(call: Call) -> Value:
    x = call.input()
    for position, name, function in ((1, "min", MAX), (2, "max", MIN)):
        bound = call.input(position) if call.has(position) else call.attribute(name)
        x = x if bound is None else apply(function, x, bound)
    return x


def _leaky(x: Value, slope: Value | float) -> Value:
    return apply(MAX, x, 0) + apply(MIN, x, 0) * slope


def _hard_sigmoid(x: Value, alpha: float, beta: float) -> Value:
    return apply(MIN, apply(MAX, x * alpha + beta, 0), 1)


def _softplus(x: Value) -> Value:
    return apply(MAX, x, 0) + apply(Function("log1pf(expf(-fabsf({})))", "np.log1p(np.exp(-np.abs({})))"), x)


def _softmax(call: Call) -> Value:
    """Before opset 13 it runs over the axis and all that follow it."""
    x, axis = call.input(), call.axis(1 if call.opset < 13 else -1)
    if call.opset < 13:
        x = reshape(x, (*x.shape[:axis], math.prod(x.shape[axis:])))
    return softmax(x, axis, logarithm=call.node.op_type == "LogSoftmax")


def softmax(x: Value, axis: int, *, logarithm: bool = False) -> Value:
    shifted = x - reduce("max", x, [axis])
    powers = apply(EXP, shifted)
    total = reduce("sum", powers, [axis])
    return shifted - apply(LOG, total) if logarithm else powers / total


def _reduction(how: Callable[[Value, list[int]], Value]) -> Translator:
    def rule(call: Call) -> Value:
        x = call.input()
        axes = call.setting("axes", 1) or ([] if call.attribute("noop_with_empty_axes") else range(x.rank))
        result = how(x, [axis % x.rank for axis in axes])
        return apply(TRUNC, result) if _is_integer(call) else result

    return rule


def _mean(x: Value, axes: list[int]) -> Value:
    return reduce("sum", x, axes) / math.prod(x.shape[axis] for axis in axes)


def _arg(call: Call) -> Value:
    x, axis = call.input(), call.axis(0)
    x = apply(NEG, x) if call.node.op_type == "ArgMin" else x
    if not call.attribute("select_last_index"):
        return reduce("argmax", x, [axis])
    from_end = reduce("argmax", sliced(x, {axis: slice(None, None, -1)}), [axis])
    return apply(NEG, from_end) + (x.shape[axis] - 1)


def _matmul(call: Call) -> Value:
    a, b = call.inputs()
    return matmul(
        reshape(a, (1, a.size)) if a.rank == 1 else a, reshape(b, (b.size, 1)) if b.rank == 1 else b
    )


def _gemm(call: Call) -> Value:
    a = transpose(call.input(0), (1, 0) if call.attribute("transA") else (0, 1))
    b = transpose(call.input(1), (1, 0) if call.attribute("transB") else (0, 1))
    product = matmul(a, b) * call.attribute("alpha", 1)
    return product + call.input(2) * call.attribute("beta", 1) if call.has(2) else product


def _batch_normalization(call: Call) -> Value:
    x, *statistics = call.inputs()
    scale, bias, mean, variance = (reshape(y, (y.size, *[1] * (x.rank - 2))) for y in statistics)
    return (x - mean) * (scale / apply(SQRT, variance + call.attribute("epsilon", 1e-5))) + bias


RULES: dict[str, Translator] = {
    **{op: _direct(function) for op, function in _FUNCTIONS.items()},
    "Add": _folded(operator.add),
    "And": _folded(operator.mul),
    "ArgMax": _arg,
    "ArgMin": _arg,
    "BatchNormalization": _batch_normalization,
    "Cast": _cast,
    "CastLike": _cast,
    "Clip": _clip,
    "Div": _div,
    "Gemm": _gemm,
    "GlobalAveragePool": lambda call: _mean(call.input(), list(range(2, call.result().ndim))),
    "GlobalMaxPool": lambda call: reduce("max", call.input(), range(2, call.result().ndim)),
    "HardSigmoid": lambda call: _hard_sigmoid(
        call.input(), call.attribute("alpha", 0.2), call.attribute("beta", 0.5)
    ),
    "HardSwish": lambda call: call.input() * _hard_sigmoid(call.input(), 1 / 6, 0.5),
    "LeakyRelu": lambda call: _leaky(call.input(), call.attribute("alpha", 0.01)),
    "LogSoftmax": _softmax,
    "MatMul": _matmul,
    "Max": _folded(functools.partial(apply, MAX)),
    "Mean": lambda call: functools.reduce(operator.add, call.inputs()) / len(call.node.inputs),
    "Min": _folded(functools.partial(apply, MIN)),
    "Mod": _mod,
    "Mul": _folded(operator.mul),
    "Or": _folded(functools.partial(apply, MAX)),
    "PRelu": lambda call: _leaky(*call.inputs()),
    "Pow": _pow,
    "ReduceL1": _reduction(lambda x, axes: reduce("sum", apply(ABS, x), axes)),
    "ReduceL2": _reduction(lambda x, axes: apply(SQRT, reduce("sum", x * x, axes))),
    "ReduceMax": _reduction(functools.partial(reduce, "max")),
    "ReduceMean": _reduction(_mean),
    "ReduceMin": _reduction(functools.partial(reduce, "min")),
    "ReduceProd": _reduction(functools.partial(reduce, "prod")),
    "ReduceSum": _reduction(functools.partial(reduce, "sum")),
    "ReduceSumSquare": _reduction(lambda x, axes: reduce("sum", x * x, axes)),
    "Relu": lambda call: apply(MAX, call.input(), 0),
    "Softmax": _softmax,
    "Softplus": lambda call: _softplus(call.input()),
    "Sub": _folded(operator.sub),
    "Sum": _folded(operator.add),
}
