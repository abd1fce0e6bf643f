#include "core/delegate.h"

#include "core/schema.h"

namespace edgeling {
namespace {

const edgeling_delegate* find_delegate(const edgeling_options& options, Text name) {
  for (const edgeling_plugin* plugin : Span<const edgeling_plugin* const>{options.plugins, options.plugin_count}) {
    if (plugin->struct_size < offsetof(edgeling_plugin, delegate_count) + sizeof plugin->delegate_count) continue;
    for (const edgeling_delegate& delegate : Span<const edgeling_delegate>{plugin->delegates, plugin->delegate_count}) {
      if (delegate.name && delegate.init && delegate.execute && name == delegate.name) return &delegate;
    }
  }
  return nullptr;
}

const char* terminated_copy(Text text, Memory& memory) {
  char* copy = memory.array<char>(text.size + 1);
  if (copy) memcpy(copy, text.data, text.size);
  return copy;
}

const edgeling_setting* load_specs(flat::Tables stored, Memory& memory) {
  edgeling_setting* specs = memory.array<edgeling_setting>(stored.size);
  for (size_t i = 0; specs && i < stored.size; ++i) {
    const Text key = stored[i].text(schema::CompileSpec::kKey), value = stored[i].text(schema::CompileSpec::kValue);
    specs[i] = {terminated_copy(key, memory), terminated_copy(value, memory), value.size};
    if (!specs[i].key || !specs[i].value) return nullptr;
  }
  return specs;
}

Status start(const edgeling_delegate& engine, flat::Table stored, const MethodSource& source, Memory& memory,
             Delegate& delegate, Message& message) {
  const Bytes blob = source.container.blob(stored.table(schema::Delegate::kBlob));
  const flat::Tables specs = stored.tables(schema::Delegate::kCompileSpecs);
  const edgeling_options& options = source.options;
  const edgeling_delegate_source start{sizeof start,
                                       engine.user_data,
                                       blob.data,
                                       blob.size,
                                       load_specs(specs, memory),
                                       specs.size,
                                       options.delegate_options,
                                       options.delegate_option_count,
                                       static_cast<size_t>(options.threads)};
  if (!start.compile_specs) return memory.report(message);
  if (!blob.data || source.container.damaged()) return report_damage(message, "a delegate's blob lies outside it");
  edgeling_error error{};
  void* state = nullptr;
  if (const Status status = engine.init(&start, &state, &error); status != kOk) {
    error.message[sizeof error.message - 1] = 0;
    return message.set(status == EDGELING_ERROR_MEMORY ? status : EDGELING_ERROR_PROGRAM,
                       "the delegate '{}' cannot start: {}", engine.name, error.message);
  }
  delegate = {{engine.name, nullptr, &delegate.kernel}, {engine.name, nullptr, engine.execute, state}, engine.release};
  return kOk;
}

}  // namespace

Status start_delegates(const MethodSource& source, Memory& memory, Method& method, Message& message) {
  const flat::Tables stored = source.plan.tables(schema::Plan::kDelegates);
  Delegate* delegates = memory.array<Delegate>(stored.size);
  if (!delegates) return memory.report(message);
  method.delegates = {delegates, stored.size};
  for (size_t i = 0; i < stored.size; ++i) {
    const Text name = stored[i].text(schema::Delegate::kName);
    const edgeling_delegate* engine = find_delegate(source.options, name);
    if (!engine) {
      return message.set(EDGELING_ERROR_DELEGATE,
                         "method '{}' needs the delegate '{}', and no plug-in has it. Install that backend and load "
                         "its plug-in, or export the model again with `edgeling export --target cpu`.",
                         method.name, name);
    }
    EL_TRY(start(*engine, stored[i], source, memory, delegates[i], message));
  }
  return kOk;
}

void release_delegates(Method& method) {
  for (Delegate& delegate : method.delegates) {
    if (delegate.release) delegate.release(delegate.kernel.user_data);
  }
}

}  // namespace edgeling
