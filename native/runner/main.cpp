// edgeling-run: runs, times and verifies programs, and generates text, on a device that has no Python.
#include "runner/agreement.h"
#include "runner/generation.h"
#include "runner/session.h"
#include "runner/watchdog.h"

namespace edgeling::runner {
namespace {

void run_case(Session& session, const Case& call) {
  const Array<edgeling_value> outputs(session.output_count(call.method));
  session.run(call, outputs);
  session.time(call, outputs);
}

void run_list(Session& session, const char* path) {
  InputList list(path);
  if (!list.next_line()) refuse(Blame::kInput, "%s names no input. Give it a line for each case.", path);
  do {
    Case call(session.model, session.find_method(list.method));
    list.fill(call);
    if (list.reset) edgeling_reset(session.model);
    run_case(session, call);
  } while (list.next_line());
}

void run_task(Session& session, const Options& options) {
  if (!options.inputs) return session.ask(options.task);
  InputList list(options.inputs);
  if (!list.next_line()) refuse(Blame::kInput, "%s names no input. Give it a line for each case.", options.inputs);
  do {
    TaskOptions line = options.task;
    list.fill(line);
    session.ask(line);
  } while (list.next_line());
}

void run_on_ones(Session& session) {
  Case call(session.model, session.find_method(nullptr));
  call.make_up_inputs();
  run_case(session, call);
}

bool verify_case(Session& session, const Bundle& bundle, size_t suite, size_t index, const char* name,
                 Optional<double> min_sqnr) {
  const Case call(session.model, session.find_method(name));
  const Array<edgeling_value> outputs(session.output_count(call.method));
  const flat::Tables inputs = bundle.inputs(suite, index), expected = bundle.expected(suite, index);
  if (inputs.size != call.inputs.size || expected.size != outputs.size) {
    refuse(Blame::kProgram, "case %zu does not fit the method '%s'. Bundle the program again.", index, name);
  }
  const Array<StoredValue> stored(inputs.size);
  for (size_t i = 0; i < inputs.size; ++i) {
    edgeling_value& input = call.inputs[i];
    if (input.kind == EDGELING_KIND_NONE || input.kind == EDGELING_KIND_STRING) continue;
    Bundle::read(inputs[i], stored[i]);
    input = stored[i].value;
    // The method may write to an input, and the file is read-only.
    void* copy = input.data = allocate_bytes(input.capacity, 1);
    if (input.capacity) memcpy(copy, stored[i].value.data, input.capacity);
    stored[i].value.data = copy;
  }
  session.run(call, outputs);

  bool passed = true;
  for (size_t i = 0; i < outputs.size; ++i) {
    StoredValue want;
    Bundle::read(expected[i], want);
    Tolerance tolerance = bundle.tolerance(suite, index, i, want.value);
    if (min_sqnr) tolerance = {*min_sqnr, tolerance.step, 0};
    const Agreement found = compare(want.value, outputs[i], tolerance);
    printf("%s, case %zu, output %zu: %.1f dB, largest error %.3g", name, index, i, found.sqnr, found.max_error);
    if (tolerance.step > 0) printf(" (%.1f steps)", found.max_error / tolerance.step);
    if (found.passed) {
      printf(": matches\n");
    } else if (found.sqnr < tolerance.least_sqnr) {
      printf(": FAILS, needs %.0f dB\n", tolerance.least_sqnr);
    } else {
      printf(": FAILS, beyond the errors that this case allows\n");
    }
    passed &= found.passed;
  }
  session.time(call, outputs);
  for (const StoredValue& input : stored) free_aligned(input.value.data);
  return passed;
}

bool verify(Session& session, const Bundle& bundle, const Options& options) {
  size_t cases = 0, failures = 0;
  for (size_t suite = 0; suite < bundle.suite_count(); ++suite) {
    const Text method = bundle.method(suite);
    if (options.method && method != options.method) continue;
    const Array<char> name(method.size + 1);
    memcpy(name.data, method.data, method.size);
    edgeling_reset(session.model);
    for (size_t index = 0; index < bundle.case_count(suite); ++index, ++cases) {
      failures += !verify_case(session, bundle, suite, index, name.data, options.min_sqnr);
    }
  }
  if (!cases) refuse(Blame::kInput, "the bundle has no test case to run. Check --method, or bundle it again.");
  printf("%zu of %zu case(s) passed\n", cases - failures, cases);
  return !failures;
}

int run(const Options& options) {
  MappedFile file;
  file.open(options.file, Blame::kProgram);
  Bundle bundle;
  const bool bundled = Bundle::recognizes(file.bytes());
  if (const char* problem = bundled ? bundle.open(file.bytes(), true) : nullptr) refuse(Blame::kProgram, "%s", problem);
  const bool verifying = bundled && !options.inputs && !options.runs_task;
  if (verifying && options.runs) {
    refuse(Blame::kInput, "timed calls would change the state that a bundle's cases share. Give --inputs too.");
  }

  Session session(options, file, bundled ? bundle.program() : file.bytes());
  if (options.generation.has_prompt()) {
    generate(session, options.generation);
    return 0;
  }
  bool passed = true;
  if (verifying) {
    passed = verify(session, bundle, options);
  } else if (options.runs_task) {
    run_task(session, options);
  } else if (options.inputs) {
    run_list(session, options.inputs);
  } else {
    run_on_ones(session);
  }
  session.finish();
  return passed ? 0 : kCheckFailed;
}

}  // namespace
}  // namespace edgeling::runner

int main(int count, char** words) {
  using namespace edgeling::runner;
  const Options options = parse_options(start_process({words, static_cast<size_t>(count)}));
  if (options.watchdog) start_watchdog(options.watchdog);
  return run(options);
}
