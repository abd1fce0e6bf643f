// ONNX Runtime and Qualcomm's provider for it, which are loaded once and stay until the process ends.
#pragma once

#include <dlfcn.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "core/base.h"
#include "delegates/qualcomm/onnx_runtime.h"

namespace edgeling::qualcomm {

constexpr size_t kLongestPath = 4096;

__attribute__((format(printf, 2, 3))) inline Status fail(edgeling_error& error, const char* format, ...) {
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(error.message, sizeof error.message, format, arguments);
  va_end(arguments);
  return EDGELING_ERROR_PROGRAM;
}

class Vendor {
 public:
  ort::Api api;
  OrtEnv* environment;
  char backend[kLongestPath];

  Status start(const char* runtime, const char* folder, edgeling_error& error) {
    if (device_) return kOk;
    if (!environment) EL_TRY(start_runtime(runtime, error));
    char provider[kLongestPath];
    if (snprintf(provider, sizeof provider, "%s/libonnxruntime_providers_qnn.so", folder) >= int{sizeof provider} ||
        snprintf(backend, sizeof backend, "%s/libQnnHtp.so", folder) >= int{sizeof backend}) {
      return fail(error, "qualcomm.libraries is too long. Give a shorter path.");
    }
    if (access(backend, R_OK)) {
      return fail(error, "there is no %s. Set the option qualcomm.libraries to the folder of Qualcomm's libraries.",
                  backend);
    }
    if (access(provider, F_OK)) return kOk;  // On Android it may be built into ONNX Runtime.
    EL_TRY(find_device(error));              // The app may use the provider itself.
    if (!device_ && !registered_) {
      EL_TRY(check(api.RegisterExecutionProviderLibrary(environment, kProvider, provider), error,
                   "Qualcomm's libraries do not load. Set the option qualcomm.libraries to their folder."));
      registered_ = true;
      EL_TRY(find_device(error));
    }
    return device_ ? kOk
                   : fail(error,
                          "this machine has no Hexagon NPU that Qualcomm's libraries can reach. Check that its FastRPC "
                          "driver is installed, or export the model for target cpu.");
  }

  Status add_provider(OrtSessionOptions* options, ort::Names keys, ort::Names values, size_t count,
                      edgeling_error& error) {
    return check(
        device_ ? api.SessionOptionsAppendExecutionProvider_V2(options, environment, &device_, 1, keys, values, count)
                : api.SessionOptionsAppendExecutionProvider(options, "QNN", keys, values, count),
        error,
        "ONNX Runtime does not take Qualcomm's provider. Put libonnxruntime_providers_qnn.so beside libQnnHtp.so.");
  }

  // The text says what failed and what to do. The vendor's words follow, since they may be cut off.
  Status check(OrtStatus* status, edgeling_error& error, const char* text) {
    if (status) {
      // A failed run names its node at length before it gives the cause, and logs the same.
      const char *message = api.GetErrorMessage(status), *cause = strstr(message, "Status Message: ");
      fail(error, "%s The vendor says: %s %s", text, cause ? "" : first_complaint_, cause ? cause : message);
      api.ReleaseStatus(status);
    }
    first_complaint_[0] = 0;
    return status ? EDGELING_ERROR_PROGRAM : kOk;
  }

 private:
  static constexpr const char* kProvider = "QNNExecutionProvider";

  Status start_runtime(const char* path, edgeling_error& error) {
    const char* cure = "Set the option qualcomm.onnxruntime to the path of libonnxruntime.so, 1.24 or later.";
    setenv("ORT_DISABLE_TELEMETRY", "1", 1);
    void* library = dlopen(path, RTLD_NOW | RTLD_LOCAL);
    void* entry = library ? dlsym(library, "OrtGetApiBase") : nullptr;
    if (!entry) return fail(error, "ONNX Runtime does not load. %s The system says: %s", cure, dlerror());
    const ort::Base* base = reinterpret_cast<const ort::Base* (*)()>(entry)();
    const ort::Function* table = base->table(ort::kVersion);
    if (!table) return fail(error, "ONNX Runtime has version %s. %s", base->version(), cure);
    api.read(table);
    EL_TRY(check(api.CreateEnvWithCustomLogger(note, this, ort::kLogErrors, "edgeling", &environment), error,
                 "ONNX Runtime does not start."));
    return check(api.DisableTelemetryEvents(environment), error, "telemetry cannot be turned off.");
  }

  Status find_device(edgeling_error& error) {
    Span<const OrtEpDevice* const> devices;
    EL_TRY(check(api.GetEpDevices(environment, &devices.data, &devices.size), error, "the NPU cannot be looked for."));
    for (const OrtEpDevice* each : devices) {
      if (!device_ && Text(api.EpDevice_EpName(each)) == kProvider) device_ = each;
    }
    return kOk;
  }

  // The first error that is logged is the cause, and the status tells only its consequence.
  static void note(void* self, int, const char*, const char*, const char*, const char* message) {
    auto& kept = static_cast<Vendor*>(self)->first_complaint_;
    if (!kept[0]) snprintf(kept, sizeof kept, "%s", message);
  }

  const OrtEpDevice* device_;
  bool registered_;
  char first_complaint_[160];
};

}  // namespace edgeling::qualcomm
