// What kind of build this is. `edgeling firmware` writes its own in place of this file.
#pragma once

namespace edgeling {

// One program, known at build time, in one static arena. See native/firmware.
constexpr bool kFirmware = false;

}  // namespace edgeling
