// QEMU's Xtensa `sim` board with the sample_controller core: start-up, faults, and files through `simcall`.
#include "firmware/simulator/board.h"

// Every vector lies at a multiple of 64 bytes in the first kilobyte, and all of them report a fault. They do so on the
// probe's memory, since the stack may be what failed.
__asm__(R"(
  .pushsection .vectors, "ax"
  .rept 16
  .balign 64
  j board_fault
  .endr
  .literal_position
  .balign 4
  .global board_start
board_start:
  movi a1, board_stack_top
  movi a2, board_vectors
  wsr a2, vecbase
  movi a2, 0
  wsr a2, ps
  rsync
  call0 simulator_main
board_fault:
  movi a1, board_probe + 1024
  rsr a2, exccause
  rsr a3, epc1
  call0 simulator_fault
  .popsection
)");

namespace {

enum Request { kExit = 1, kRead = 3, kWrite = 4, kOpen = 5 };

int request(Request number, uintptr_t first, uintptr_t second = 0, uintptr_t third = 0) {
  register int a2 __asm__("a2") = number;
  register uintptr_t a3 __asm__("a3") = first, a4 __asm__("a4") = second, a5 __asm__("a5") = third;
  __asm__ volatile(".byte 0x00, 0x51, 0x00" : "+r"(a2), "+r"(a3) : "r"(a4), "r"(a5) : "memory");  // simcall
  return a2;
}

}  // namespace

namespace board {

// The flags are the host's, and only those for reading and writing are the same on all. So the file must exist.
int open(const char* name, bool writing) { return request(kOpen, reinterpret_cast<uintptr_t>(name), writing); }

bool read(int file, void* data, size_t size) {
  return request(kRead, static_cast<uintptr_t>(file), reinterpret_cast<uintptr_t>(data), size) ==
         static_cast<int>(size);
}

void write(int file, const void* data, size_t size) {
  request(kWrite, static_cast<uintptr_t>(file), reinterpret_cast<uintptr_t>(data), size);
}

void show_progress() { write(1, "\n", 1); }

void stop() {
  for (;;) request(kExit, 0);
}

uint32_t ticks() {
  uint32_t count;
  __asm__ volatile("rsr %0, ccount" : "=r"(count));
  return count;
}

void spin(uint32_t turns) { __asm__ volatile("1: addi %0, %0, -1\nbnez %0, 1b" : "+r"(turns)); }

}  // namespace board
