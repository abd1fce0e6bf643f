"""Element types, and the sets of them that operators accept."""

import enum


class DType(enum.IntEnum):
    """Named as in PyTorch, and numbered as its ScalarType, which files and the C header use."""

    uint8 = 0
    int8 = 1
    int16 = 2
    int32 = 3
    int64 = 4
    float16 = 5
    float32 = 6
    float64 = 7
    complex64 = 9
    complex128 = 10
    bool = 11
    bfloat16 = 15
    uint16 = 27


FLOAT32 = frozenset({DType.float32})
FLOATS = frozenset({DType.float16, DType.bfloat16, DType.float32, DType.float64})
INTEGERS = frozenset({DType.uint8, DType.int8, DType.int16, DType.int32, DType.int64, DType.uint16})
BOOL = frozenset({DType.bool})
COMPLEX = frozenset({DType.complex64, DType.complex128})
NUMBERS = FLOATS | INTEGERS
REAL = NUMBERS | BOOL
ANY = REAL | COMPLEX
