// The delegate "apple", which runs its blobs on MLX: on Metal where there is a GPU, and on the CPU elsewhere.
// MLX's headers are slow to compile, so this is the one translation unit that includes them.
#include <mlx/compile.h>
#include <mlx/transforms.h>

#include <cstdio>
#include <map>
#include <memory>
#include <mutex>

#include "delegates/apple/operations.h"

namespace edgeling::apple {
namespace {

using Arrays = std::vector<mx::array>;

constexpr size_t kMostCompiled = 64;

// All models share one stream for each device, so that a thread which calls a model leaves nothing behind.
std::mutex stream_mutex;

mx::Stream shared_stream(mx::Device::DeviceType device) {
  static std::optional<mx::Stream> streams[2];
  std::optional<mx::Stream>& stream = streams[device == mx::Device::gpu];
  if (!stream) stream = mx::new_thread_unsafe_stream(device);
  return *stream;
}

// Whether the option is set to `yes`.
bool read_choice(const edgeling_delegate_source& source, const std::string& key, const std::string& no,
                 const std::string& yes, bool fallback) {
  for (const edgeling_setting& option : Span<const edgeling_setting>{source.options, source.option_count}) {
    if (key != option.key) continue;
    if (option.value != no && option.value != yes) {
      throw std::runtime_error(key + " is '" + option.value + "'. Set it to '" + no + "' or '" + yes + "'.");
    }
    return option.value == yes;
  }
  return fallback;
}

mx::Stream choose_stream(const edgeling_delegate_source& source) {
  const bool has_gpu = mx::is_available(mx::Device::gpu);
  const bool on_gpu = read_choice(source, "apple.device", "cpu", "gpu", has_gpu);
  if (on_gpu && !has_gpu) throw std::runtime_error("MLX finds no GPU here. Leave apple.device out, to use the CPU.");
  return shared_stream(on_gpu ? mx::Device::gpu : mx::Device::cpu);
}

class Engine {
 public:
  explicit Engine(const edgeling_delegate_source& source)
      : stream_(choose_stream(source)),
        // On the CPU, fusing runs the system's C++ compiler for every kernel.
        fuse_(read_choice(source, "apple.fuse", "no", "yes", stream_.device == mx::Device::gpu)),
        program_(read_program({static_cast<const uint8_t*>(source.blob), source.blob_size})) {
    for (const Step& step : program_.steps) operations_.push_back(find_operation(step.operation));
  }

  Status execute(edgeling_call* call) {
    const size_t input_count = program_.input_dtypes.size(), first_output = input_count + program_.scalar_count;
    require_sound(call->argument_count == first_output + program_.outputs.size());
    Arrays inputs;
    std::vector<Scalar> scalars;
    for (size_t i = 0; i < first_output; ++i) {
      edgeling_value value;
      EL_TRY(call->argument(call, i, &value));
      require_sound((value.kind == EDGELING_KIND_TENSOR) == (i < input_count));
      if (i < input_count) {
        require_sound(value.dtype == program_.input_dtypes[i]);
        const mx::Shape shape(value.sizes, value.sizes + value.rank);
        inputs.push_back(copy_in(value.data, SIZE_MAX, shape, to_mlx(value.dtype)));
      } else {
        const bool is_real = value.kind == EDGELING_KIND_FLOAT;
        scalars.push_back({is_real, is_real ? bit_cast<int64_t>(value.real) : value.integer});
      }
    }
    inputs.insert(inputs.end(), program_.constants.begin(), program_.constants.end());

    Arrays results = fuse_ ? compiled(inputs, scalars)(inputs) : build(inputs, scalars);
    for (mx::array& result : results) result = mx::contiguous(result, false, stream_);
    mx::eval(results);

    for (size_t i = 0; i < program_.checks.size(); ++i) {
      const mx::array& holds = results[program_.outputs.size() + i];
      require_sound(holds.dtype() == mx::bool_ && holds.size() == 1);
      if (!*holds.data<bool>()) return call->fail(call, program_.checks[i].message.c_str());
    }
    for (size_t i = 0; i < program_.outputs.size(); ++i) EL_TRY(copy_out(results[i], call, first_output + i));
    return kOk;
  }

 private:
  using Function = std::function<Arrays(const Arrays&)>;

  // The outputs and then the checks, which are not computed yet.
  Arrays build(Arrays arrays, const std::vector<Scalar>& scalars) const {
    for (size_t i = 0; i < operations_.size(); ++i) {
      arrays.push_back(operations_[i]({program_.steps[i], arrays, scalars, stream_}));
    }
    Arrays results;
    for (const int32_t output : program_.outputs) results.push_back(arrays.at(output));
    for (const Check& check : program_.checks) results.push_back(arrays.at(check.array));
    return results;
  }

  // One function for each set of sizes. MLX would keep all that it has ever seen.
  const Function& compiled(const Arrays& inputs, const std::vector<Scalar>& scalars) {
    std::vector<Scalar> key = scalars;
    for (size_t i = 0; i < program_.input_dtypes.size(); ++i) {
      for (const int size : inputs[i].shape()) key.push_back({false, size});
    }
    if (const auto found = compiled_.find(key); found != compiled_.end()) return found->second;
    if (compiled_.size() == kMostCompiled) compiled_.clear();
    return compiled_[key] =
               mx::compile(Function([this, scalars](const Arrays& given) { return build(given, scalars); }));
  }

  static Status copy_out(const mx::array& result, edgeling_call* call, size_t index) {
    const std::vector<int64_t> sizes(result.shape().begin(), result.shape().end());
    edgeling_value value;
    EL_TRY(call->resize(call, index, static_cast<int64_t>(sizes.size()), sizes.data()));
    EL_TRY(call->argument(call, index, &value));
    require_sound(to_mlx(value.dtype) == result.dtype());
    if (result.nbytes()) memcpy(value.data, result.data<char>(), result.nbytes());
    return kOk;
  }

  const mx::Stream stream_;
  const bool fuse_;
  const Program program_;
  std::vector<Operation> operations_;
  std::map<std::vector<Scalar>, Function> compiled_;
};

// No exception may cross the C interface.

Status init(const edgeling_delegate_source* source, void** state, edgeling_error* error) try {
  const std::lock_guard lock(stream_mutex);
  *state = new Engine(*source);
  return kOk;
} catch (const std::exception& failure) {
  snprintf(error->message, sizeof error->message, "%s", failure.what());
  return EDGELING_ERROR_PROGRAM;
}

Status execute(edgeling_call* call) try {
  const std::lock_guard lock(stream_mutex);
  return static_cast<Engine*>(call->user_data)->execute(call);
} catch (const std::exception& failure) {
  return call->fail(call, failure.what());
}

void release(void* state) {
  const std::lock_guard lock(stream_mutex);
  delete static_cast<Engine*>(state);
}

}  // namespace
}  // namespace edgeling::apple

extern "C" EDGELING_API const edgeling_plugin* edgeling_plugin_entry() {
  using namespace edgeling::apple;
  static const edgeling_delegate delegate{"apple", init, execute, release, nullptr};
  static const edgeling_plugin plugin{sizeof plugin, nullptr, 0, &delegate, 1};
  return &plugin;
}
