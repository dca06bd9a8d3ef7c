"""Vectors of 16 float32 for numba, which keeps no array in registers. LLVM splits them to fit any processor."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, register_model

LANE_COUNT = 16
IR_VECTOR = ir.VectorType(ir.FloatType(), LANE_COUNT)
FLOAT_BYTES = 4


class VectorType(types.Type):
    def __init__(self) -> None:
        super().__init__("Vector")


VECTOR = VectorType()


@register_model(VectorType)
class VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: VectorType) -> None:
        super().__init__(manager, numba_type, IR_VECTOR)


def _get_pointer(context: Any, builder: Any, array_type: Any, array: Any, index: Any) -> Any:
    data = context.make_array(array_type)(context, builder, array).data
    return builder.bitcast(builder.gep(data, [index]), IR_VECTOR.as_pointer())


def _call(builder: Any, name: str, result_type: Any, arguments: list[Any]) -> Any:
    signature = ir.FunctionType(result_type, [argument.type for argument in arguments])
    function = cgutils.get_or_insert_function(builder.module, signature, f"llvm.{name}.v{LANE_COUNT}f32")
    return builder.call(function, arguments, fastmath=("reassoc", "contract", "nsz"))


@intrinsic
def load_vector(_: Any, array: Any, flat_index: Any) -> Any:
    """Read from a contiguous float32 array, with no check of its bounds."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_get_pointer(context, builder, signature.args[0], *arguments), align=FLOAT_BYTES)

    return VECTOR(array, types.intp), generate


@intrinsic
def store_vector(_: Any, array: Any, flat_index: Any, vector: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        pointer = _get_pointer(context, builder, signature.args[0], *arguments[:2])
        builder.store(arguments[2], pointer, align=FLOAT_BYTES)

    return types.none(array, types.intp, VECTOR), generate


@intrinsic
def broadcast(_: Any, value: Any) -> Any:
    def generate(_: Any, builder: Any, __: Any, arguments: Any) -> Any:
        index_type = ir.IntType(32)
        vector = builder.insert_element(IR_VECTOR(None), arguments[0], index_type(0))
        return builder.shuffle_vector(vector, vector, ir.VectorType(index_type, LANE_COUNT)(None))

    return VECTOR(types.float32), generate


@intrinsic
def add(_: Any, left: Any, right: Any) -> Any:
    return VECTOR(VECTOR, VECTOR), lambda _, builder, __, arguments: builder.fadd(*arguments)


@intrinsic
def multiply_add(_: Any, left: Any, right: Any, addend: Any) -> Any:
    return VECTOR(VECTOR, VECTOR, VECTOR), lambda _, builder, __, values: _call(builder, "fmuladd", IR_VECTOR, values)


@intrinsic
def apply_relu(_: Any, vector: Any) -> Any:
    def generate(_: Any, builder: Any, __: Any, arguments: Any) -> Any:
        return builder.select(builder.fcmp_ordered(">", arguments[0], IR_VECTOR(None)), arguments[0], IR_VECTOR(None))

    return VECTOR(VECTOR), generate


@intrinsic
def compute_dot(_: Any, left: Any, right: Any) -> Any:
    def generate(_: Any, builder: Any, __: Any, arguments: Any) -> Any:
        return _call(builder, "vector.reduce.fadd", ir.FloatType(), [ir.FloatType()(0), builder.fmul(*arguments)])

    return types.float32(VECTOR, VECTOR), generate
