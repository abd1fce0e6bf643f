// The part of ONNX Runtime's C interface that the plug-in calls. Its wheel has no headers, but its table of functions
// only ever grows at the end, so a function's place in it is fixed. The places are those of version 1.24.
#pragma once

#include <stddef.h>
#include <stdint.h>

struct OrtAllocator;
struct OrtEnv;
struct OrtEpDevice;
struct OrtMemoryInfo;
struct OrtRunOptions;
struct OrtSession;
struct OrtSessionOptions;
struct OrtStatus;
struct OrtValue;

namespace edgeling::qualcomm::ort {

constexpr uint32_t kVersion = 24;

// Enumerations are passed as int.
constexpr int kLogErrors = 3, kNoOptimization = 0, kDeviceAllocator = 0, kDefaultMemory = 0;
constexpr int kFloat32 = 1, kUint8 = 2, kUint16 = 4, kBool = 9;

using Logger = void (*)(void*, int severity, const char*, const char*, const char*, const char* message);
using Names = const char* const*;

// X(place, result, name, parameters...). A status is null on success.
#define EDGELING_ORT_FUNCTIONS(X)                                                                                      \
  X(2, const char*, GetErrorMessage, const OrtStatus*)                                                                 \
  X(4, OrtStatus*, CreateEnvWithCustomLogger, Logger, void*, int, const char*, OrtEnv**)                               \
  X(6, OrtStatus*, DisableTelemetryEvents, const OrtEnv*)                                                              \
  X(8, OrtStatus*, CreateSessionFromArray, const OrtEnv*, const void*, size_t, const OrtSessionOptions*, OrtSession**) \
  X(9, OrtStatus*, Run, OrtSession*, const OrtRunOptions*, Names, const OrtValue* const*, size_t, Names, size_t,       \
    OrtValue**)                                                                                                        \
  X(10, OrtStatus*, CreateSessionOptions, OrtSessionOptions**)                                                         \
  X(22, OrtStatus*, SetSessionLogSeverityLevel, OrtSessionOptions*, int)                                               \
  X(23, OrtStatus*, SetSessionGraphOptimizationLevel, OrtSessionOptions*, int)                                         \
  X(24, OrtStatus*, SetIntraOpNumThreads, OrtSessionOptions*, int)                                                     \
  X(48, OrtStatus*, CreateTensorAsOrtValue, OrtAllocator*, const int64_t*, size_t, int, OrtValue**)                    \
  X(51, OrtStatus*, GetTensorMutableData, OrtValue*, void**)                                                           \
  X(68, OrtStatus*, CreateMemoryInfo, const char*, int, int, int, OrtMemoryInfo**)                                     \
  X(78, OrtStatus*, GetAllocatorWithDefaultOptions, OrtAllocator**)                                                    \
  X(93, void, ReleaseStatus, OrtStatus*)                                                                               \
  X(94, void, ReleaseMemoryInfo, OrtMemoryInfo*)                                                                       \
  X(95, void, ReleaseSession, OrtSession*)                                                                             \
  X(96, void, ReleaseValue, OrtValue*)                                                                                 \
  X(100, void, ReleaseSessionOptions, OrtSessionOptions*)                                                              \
  X(130, OrtStatus*, AddSessionConfigEntry, OrtSessionOptions*, const char*, const char*)                              \
  X(131, OrtStatus*, CreateAllocator, const OrtSession*, const OrtMemoryInfo*, OrtAllocator**)                         \
  X(132, void, ReleaseAllocator, OrtAllocator*)                                                                        \
  X(216, OrtStatus*, SessionOptionsAppendExecutionProvider, OrtSessionOptions*, const char*, Names, Names, size_t)     \
  X(301, OrtStatus*, RegisterExecutionProviderLibrary, OrtEnv*, const char*, const char*)                              \
  X(303, OrtStatus*, GetEpDevices, const OrtEnv*, const OrtEpDevice* const**, size_t*)                                 \
  X(304, OrtStatus*, SessionOptionsAppendExecutionProvider_V2, OrtSessionOptions*, OrtEnv*, const OrtEpDevice* const*, \
    size_t, Names, Names, size_t)                                                                                      \
  X(312, const char*, EpDevice_EpName, const OrtEpDevice*)

using Function = void (*)();

// What the exported function OrtGetApiBase points to.
struct Base {
  const Function* (*table)(uint32_t version);  // Null if the library is older.
  const char* (*version)();
};

struct Api {
#define EDGELING_DECLARE(place, result, name, ...) result (*name)(__VA_ARGS__);
  EDGELING_ORT_FUNCTIONS(EDGELING_DECLARE)
#undef EDGELING_DECLARE

  void read(const Function* table) {
#define EDGELING_READ(place, result, name, ...) name = reinterpret_cast<decltype(name)>(table[place]);
    EDGELING_ORT_FUNCTIONS(EDGELING_READ)
#undef EDGELING_READ
  }
};

}  // namespace edgeling::qualcomm::ort
