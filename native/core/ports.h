// Checks a caller's values, and moves them in and out of a method.
#pragma once

#include "core/method.h"

namespace edgeling {

edgeling_value describe_value(const Value& value);
edgeling_port_info describe_port(const Port& port);

Status set_inputs(Method& method, Span<const edgeling_value> inputs, Message& message);
void write_back_inputs(const Method& method, Span<const edgeling_value> inputs);
Status get_outputs(const Method& method, Span<edgeling_value> outputs, Message& message);

}  // namespace edgeling
