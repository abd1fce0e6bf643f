// What the simulator's main program needs of a board. Files are the host's, in the emulator's folder.
#pragma once

#include <stddef.h>
#include <stdint.h>

// From the linker script. The stack lies below all other RAM, and the probe's memory above it.
extern "C" uint32_t board_stack_bottom[], board_stack_top[], board_data[], board_data_end[], board_data_source[],
    board_bss[], board_bss_end[];
extern "C" uint64_t board_probe[];

namespace board {

int open(const char* name, bool writing);  // Negative on failure.
bool read(int file, void* data, size_t size);
void write(int file, const void* data, size_t size);
void show_progress();
[[noreturn]] void stop();

// Proportional to the instructions that have run.
uint32_t ticks();
// Runs two instructions for each turn, and a fixed number more.
void spin(uint32_t turns);

}  // namespace board

// The board calls these.
extern "C" [[noreturn]] void simulator_main();
extern "C" [[noreturn]] void simulator_fault(uint32_t cause, uint32_t address);
