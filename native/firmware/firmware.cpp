// The functions of edgeling_firmware.h.
#include "core/ports.h"
#include "edgeling_firmware.h"
#include "firmware/program.h"
#include "kernels/mcu/loops.h"

__attribute__((weak)) const edgeling_plugin* edgeling_vendor_kernels(void) { return nullptr; }

edgeling_status edgeling_firmware_load(edgeling_model** model, edgeling_error* error) {
  const edgeling_plugin* vendor = edgeling_vendor_kernels();
  edgeling_options options{};
  options.struct_size = sizeof options;
  options.plugins = &vendor;
  options.plugin_count = vendor != nullptr;
  edgeling::firmware::clear_arena();
  EL_TRY(edgeling_load_memory(edgeling_program, edgeling_program_size, &options, model, error));
  (*model)->instruction_set = EDGELING_HELIUM ? "helium" : "generic";
  return EDGELING_OK;
}

edgeling_status edgeling_firmware_input(edgeling_model* model, size_t method, size_t index, edgeling_value* input) {
  edgeling_port_info port;
  EL_TRY(edgeling_describe_input(model, method, index, &port));
  *input = port.value;
  input->data = edgeling::describe_value(model->methods[method].inputs[index].declared).data;
  return EDGELING_OK;
}
