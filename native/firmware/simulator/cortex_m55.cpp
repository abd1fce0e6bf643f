// QEMU's mps3-an547: start-up, faults, and files through semihosting.
#include <string.h>

#include "firmware/simulator/board.h"

namespace {

enum Request { kOpen = 1, kWriteCharacter = 3, kWrite = 5, kRead = 6, kExit = 0x18 };
constexpr uintptr_t kCoprocessorAccess = 0xE000ED88, kFaultStatus = 0xE000ED28, kCounter = 0x49302018;
constexpr uintptr_t kApplicationExit = 0x20026;

volatile uint32_t& device_register(uintptr_t address) { return *reinterpret_cast<volatile uint32_t*>(address); }

int request(Request number, const void* argument) {
  register int result __asm__("r0") = number;
  register const void* pointer __asm__("r1") = argument;
  __asm__ volatile("bkpt 0xAB" : "+r"(result) : "r"(pointer) : "memory");
  return result;
}

int request(Request number, uintptr_t first, uintptr_t second, uintptr_t third) {
  const uintptr_t arguments[] = {first, second, third};
  return request(number, arguments);
}

}  // namespace

extern "C" {

void board_start() {
  device_register(kCoprocessorAccess) = 0xF << 20;  // Floats and Helium.
  __asm__ volatile("dsb\nisb\nmsr msplim, %0" : : "r"(board_stack_bottom) : "memory");
  simulator_main();
}

__attribute__((used)) void board_report_fault(const uint32_t* frame) {
  constexpr uint32_t kStackOverflow = 1 << 20;
  const uint32_t status = device_register(kFaultStatus);
  status& kStackOverflow ? simulator_fault(UINT32_MAX, 0) : simulator_fault(status, frame[6]);
}

// On the probe's memory, since the stack may be what failed.
__attribute__((naked)) void board_fault() {
  __asm__("mov r0, sp\nldr r1, =board_probe + 1024\nmov sp, r1\nb board_report_fault");
}

// The faults that have vectors of their own are off, and so arrive as hard faults.
__attribute__((section(".vectors"), used)) extern const struct {
  const uint32_t* stack;
  void (*handlers[3])();
} board_vector_table{board_stack_top, {board_start, board_fault, board_fault}};
}

namespace board {

int open(const char* name, bool writing) {
  return request(kOpen, reinterpret_cast<uintptr_t>(name), writing ? 5 : 1, strlen(name));
}

bool read(int file, void* data, size_t size) {
  return !size || request(kRead, static_cast<uintptr_t>(file), reinterpret_cast<uintptr_t>(data), size) == 0;
}

void write(int file, const void* data, size_t size) {
  if (size) request(kWrite, static_cast<uintptr_t>(file), reinterpret_cast<uintptr_t>(data), size);
}

void show_progress() { request(kWriteCharacter, "\n"); }

void stop() {
  for (;;) request(kExit, reinterpret_cast<const void*>(kApplicationExit));
}

uint32_t ticks() { return device_register(kCounter); }

void spin(uint32_t turns) { __asm__ volatile("1: subs %0, #1\nbne 1b" : "+l"(turns) : : "cc"); }

}  // namespace board
