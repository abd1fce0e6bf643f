#include "runner/session.h"

#include "runner/answers.h"
#include "runner/generation.h"
#include "runner/system.h"
#include "runner/watchdog.h"

namespace edgeling::runner {
namespace {

using Number = unsigned long long;

constexpr uint64_t kFewestRuns = 10, kMostRuns = 10000, kMostProfiledRuns = 200;

const edgeling_plugin* load_plugin(const char* path) {
  const auto entry =
      reinterpret_cast<const edgeling_plugin* (*)()>(load_plugin_function(path, "edgeling_plugin_entry"));
  const edgeling_plugin* plugin = entry ? entry() : nullptr;
  if (!plugin) refuse(Blame::kProgram, "%s is not a plug-in: edgeling_plugin_entry must give one.", path);
  return plugin;
}

int order(const void* left, const void* right) {
  const uint64_t a = *static_cast<const uint64_t*>(left), b = *static_cast<const uint64_t*>(right);
  return (a > b) - (a < b);
}

}  // namespace

Session::Session(const Options& options, const MappedFile& file, Bytes program)
    : options_(options), file_(file), report_(options.output) {
  for (size_t i = 0; i < options.plugin_count; ++i) plugins_[i] = load_plugin(options.plugins[i]);
  edgeling_options settings{};
  settings.struct_size = sizeof settings;
  settings.threads = static_cast<int32_t>(options.threads);
  settings.memory_limit = options.memory_limit;
  settings.plugins = plugins_;
  settings.plugin_count = options.plugin_count;
  settings.delegate_options = options.settings;
  settings.delegate_option_count = options.setting_count;
  edgeling_error error;
  const uint64_t start = now();
  const bool generates = options.generation.has_prompt();
  const Status status = options.runs_task || generates
                            ? edgeling_task_load_memory(program.data, program.size, &settings, &task_, &error)
                            : edgeling_load_memory(program.data, program.size, &settings, &model, &error);
  if (task_) model = edgeling_task_model(task_);
  load_nanoseconds_ = now() - start;
  file_.require_unchanged();
  if (generates && !edgeling_language_of(task_)) {
    // Without a task, the refusal might only say that the file has none.
    const bool is_loaded = task_ || edgeling_load_memory(program.data, program.size, &settings, &model, nullptr) == kOk;
    if (is_loaded && !edgeling_named_data(model, "edgeling.language", nullptr)) {
      refuse(Blame::kProgram, "this program is not a language model. Leave out the prompt, and give --inputs.");
    }
  }
  if (status != kOk) refuse(Blame::kProgram, "%s", error.message);
  // A call whose file has changed might never end.
  const auto check_file = [](void* session) { static_cast<Session*>(session)->file_.require_unchanged(); };
  edgeling_watch(model, check_file, this);
  feed_watchdog();
  report_.print(R"({"version":1,"cases":[)");
}

size_t Session::find_method(const char* name) const {
  edgeling_model_info info;
  edgeling_describe_model(model, &info);
  if (!name) name = options_.method;
  size_t method = 0;
  edgeling_error error;
  if ((name || info.method_count > 1) && edgeling_find_method(model, name ? name : "forward", &method, &error)) {
    refuse(Blame::kInput, "%s", error.message);
  }
  return method;
}

size_t Session::output_count(size_t method) const {
  edgeling_method_info info;
  edgeling_describe_method(model, method, &info);
  return info.output_count;
}

uint64_t Session::call_once(const Case& call, const Array<edgeling_value>& outputs) {
  edgeling_error error;
  const uint64_t start = now();
  const Status status =
      edgeling_run(model, call.method, call.inputs.data, call.inputs.size, outputs.data, outputs.size, &error);
  const uint64_t elapsed = now() - start;
  file_.require_unchanged();
  if (status != kOk) refuse(Blame::kInput, "case %zu: %s", case_, error.message);
  feed_watchdog();
  return elapsed;
}

void Session::write_result(void* session, size_t instruction, size_t position, const edgeling_value* value) {
  Session& self = *static_cast<Session*>(session);
  char name[96];
  snprintf(name, sizeof name, "result_%zu_%zu_%zu.raw", self.case_, instruction, position);
  self.report_.print(R"(%s{"instruction":%zu,)", self.results_++ ? "," : "", instruction);
  self.report_.add_value(name, *value);
  self.report_.print("}");
}

void Session::run(const Case& call, const Array<edgeling_value>& outputs) {
  results_ = 0;
  report_.print("%s\n{\"results\":[", case_ ? "," : "");
  if (options_.observe) edgeling_observe(model, call.method, write_result, this);
  const uint64_t elapsed = call_once(call, outputs);
  edgeling_observe(model, call.method, nullptr, nullptr);
  report_.print("]");
  write_outputs(elapsed, {outputs.data, outputs.size});
}

void Session::ask(const TaskOptions& options) {
  const TaskInput input(options);
  report_.print("%s\n{\"results\":[],", case_ ? "," : "");
  printf("case %zu:\n", case_);
  edgeling_error error;
  const uint64_t start = now();
  const Status status = answer(task_, input, case_, report_, &error);
  const uint64_t elapsed = now() - start;
  file_.require_unchanged();
  if (status != kOk)
    refuse(status == EDGELING_ERROR_INPUT ? Blame::kInput : Blame::kProgram, "case %zu: %s", case_, error.message);
  feed_watchdog();
  Span<const edgeling_value> outputs;
  outputs.data = edgeling_task_outputs(task_, &outputs.size);
  write_outputs(elapsed, outputs);
  report_.print("}");
  ++case_;
}

void Session::write_outputs(uint64_t nanoseconds, Span<const edgeling_value> outputs) {
  report_.print(R"(,"first_ns":%llu,"outputs":[)", Number{nanoseconds});
  for (size_t i = 0; i < outputs.size; ++i) {
    char name[96];
    snprintf(name, sizeof name, "output_%zu_%zu.raw", case_, i);
    report_.print("%s{", i ? "," : "");
    report_.add_value(name, outputs[i]);
    report_.print("}");
  }
  report_.print("]");
}

void Session::time(const Case& call, const Array<edgeling_value>& outputs) {
  if (options_.runs) {
    edgeling_method_info info;
    edgeling_describe_method(model, call.method, &info);
    edgeling_reset(model);
    const uint64_t fitting = kSecond / max<uint64_t>(call_once(call, outputs), 1);
    const uint64_t automatic = min(max(fitting, kFewestRuns), options_.profile ? kMostProfiledRuns : kMostRuns);
    const Array<uint64_t> runs(static_cast<size_t>(options_.runs == kAutomaticRuns ? automatic : options_.runs));
    const Array<uint64_t> by_instruction(info.instruction_count);
    if (options_.profile) edgeling_time_instructions(model, call.method, by_instruction.data);
    report_.print(R"(,"instruction_ns":[)");
    for (uint64_t& elapsed : runs) {
      edgeling_reset(model);
      elapsed = call_once(call, outputs);
      if (!options_.profile) continue;
      if (&elapsed != runs.data) report_.print(",");
      report_.print_numbers({by_instruction.data, by_instruction.size});
      for (uint64_t& spent : by_instruction) spent = 0;
    }
    edgeling_time_instructions(model, call.method, nullptr);
    report_.print(R"(],"run_ns":)");
    report_.print_numbers({runs.data, runs.size});
    qsort(runs.data, runs.size, sizeof(uint64_t), order);
    printf("case %zu: %.3f ms (median of %zu; least %.3f)\n", case_, static_cast<double>(runs[runs.size / 2]) / 1e6,
           runs.size, static_cast<double>(runs[0]) / 1e6);
  }
  report_.print("}");
  ++case_;
}

void Session::finish(const edgeling_generation* generation, Span<const uint64_t> step_nanoseconds) {
  edgeling_model_info info;
  edgeling_describe_model(model, &info);
  report_.print("],\n");
  if (generation) write_generation(report_, *generation, edgeling_language_of(task_)->takes_text, step_nanoseconds);
  report_.print("\"threads\":%zu,\"instruction_set\":\"%s\",\"load_ns\":%llu,", info.threads, info.instruction_set,
                Number{load_nanoseconds_});
  report_.print(R"("memory":{"arena_bytes":%llu,"scratch_bytes":%llu,"allocated_bytes":%llu,"peak_bytes":%llu}})",
                Number{info.arena_bytes}, Number{info.scratch_bytes}, Number{info.allocated_bytes},
                Number{peak_bytes()});
  report_.finish();
  generation ? printf("ran") : printf("ran %zu case(s)", case_);
  printf(" on %zu thread(s), %s\n", info.threads, info.instruction_set);
}

}  // namespace edgeling::runner
