// Field numbers of ExecuTorch's program schema, and of the signature that docs/format.md describes.
#pragma once

namespace edgeling::schema {

// clang-format off
struct Program { enum { kVersion, kPlans, kConstantBuffers, kDelegateData, kSegments, kConstantSegment,
                        kMutableSegments, kNamedData }; };
struct Plan { enum { kName, kContainerMetadata, kValues, kInputs, kOutputs, kChains, kOperators, kDelegates,
                     kArenaSizes }; };
struct Segment { enum { kOffset, kSize }; };
struct Subsegments { enum { kSegment, kOffsets }; };
struct NamedData { enum { kKey, kSegment }; };
struct Union { enum { kTag, kTable }; };
struct Tensor { enum { kDType, kStorageOffset, kSizes, kDimOrder, kRequiresGrad, kDataIndex, kAllocation, kLayout,
                       kDynamism, kExtra }; };
struct Allocation { enum { kArena, kOffsetLow, kOffsetHigh }; };
struct ExtraTensorInfo { enum { kMutableSegment, kName, kLocation, kDevice }; };
struct Operator { enum { kName, kOverload }; };
struct Delegate { enum { kName, kBlob, kCompileSpecs }; };
struct BlobReference { enum { kInSegment, kIndex }; };
struct CompileSpec { enum { kKey, kValue }; };
struct Chain { enum { kInputs, kOutputs, kInstructions }; };
// An instruction has two fields at most: a kernel and its arguments, from and to, or a condition and a target.
struct Instruction { enum { kFirst, kSecond }; };
// Each kind of value but a tensor has one field, as has an inline constant buffer.
constexpr int kContent = 0;

struct Signature { enum { kMethods }; };
struct Method { enum { kInputs, kSymbols, kAssertions }; };
struct Input { enum { kName, kDims }; };
struct Dim { enum { kDim, kSymbol, kScale, kOffset }; };
struct Symbol { enum { kMin, kMax }; };
struct Assertion { enum { kInstruction, kMessage }; };
// clang-format on

}  // namespace edgeling::schema
