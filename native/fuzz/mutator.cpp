// Moving a byte of a flatbuffer breaks every offset that spans it, so most mutations here change numbers in place.
#include "core/schema.h"
#include "core/value.h"
#include "runner/bundle.h"
#include "tasks/tokenizer/tokenizer_tables.h"

extern "C" size_t LLVMFuzzerMutate(uint8_t* data, size_t size, size_t max_size);

namespace edgeling {
namespace {

constexpr size_t kSpares = 16;  // A seed's last values are extreme numbers.

class Mutator {
 public:
  explicit Mutator(uint64_t seed) : state_(seed) {}

  uint64_t below(uint64_t bound) {
    state_ = state_ * 6364136223846793005 + 1442695040888963407;
    return bound ? (state_ >> 33) % bound : 0;
  }

  void change_number(const uint8_t* place, size_t width) {
    uint64_t number = 0;
    memcpy(&number, place, width);
    const uint64_t power = uint64_t{1} << below(8 * width), sign = uint64_t{1} << (8 * width - 1);
    const uint64_t choices[] = {0,     below(8),  below(40), number + 1, number - 1, 0 - below(4),
                                power, power - 1, 0 - power, sign,       sign - 1,   number * 2};
    memcpy(const_cast<uint8_t*>(place), &choices[below(sizeof choices / sizeof *choices)], width);
  }

  // Changes one argument of one instruction: which value it is, an item of its list, or a size of its tensor.
  void change_argument(Bytes file) {
    if (runner::Bundle bundle; runner::Bundle::recognizes(file) && !bundle.open(file, false)) file = bundle.program();
    flat::Buffer buffer{file};
    const flat::Table plan = pick(flat::Table::root(buffer).tables(schema::Program::kPlans));
    const flat::Tables values = plan.tables(schema::Plan::kValues);
    const flat::Table chain = plan.tables(schema::Plan::kChains)[0];
    const flat::Table call = pick(chain.tables(schema::Chain::kInstructions)).table(schema::Union::kTable);
    const flat::Vector<int32_t> slots = call.vector<int32_t>(schema::Instruction::kSecond);
    if (!slots.size) return;
    const size_t position = below(slots.size);
    const flat::Table value = values[static_cast<size_t>(slots[position])],
                      content = value.table(schema::Union::kTable);
    const Tag tag = below(8) ? value.scalar<Tag>(schema::Union::kTag) : Tag::kNone;
    const uint64_t other = below(4) ? values.size - 1 - below(kSpares) : below(values.size);
    if (tag == Tag::kTensor && below(4)) {
      const flat::Vector<int32_t> sizes = content.vector<int32_t>(schema::Tensor::kSizes);
      if (sizes.size) change_number(sizes.data + 4 * below(sizes.size), 4);
    } else if (tag == Tag::kIntList || tag == Tag::kDoubleList) {
      const flat::Vector<int64_t> items = content.vector<int64_t>(schema::kContent);
      const uint64_t bits = tag == Tag::kIntList ? other : (below(2) << 63 | (below(2) ? 0x7FF : below(0x800)) << 52);
      if (items.size) memcpy(const_cast<uint8_t*>(items.data) + 8 * below(items.size), &bits, 8);
    } else {
      const uint64_t slot = tag == Tag::kTensor ? below(values.size) : other;
      memcpy(const_cast<uint8_t*>(slots.data) + 4 * position, &slot, 4);
    }
  }

 private:
  flat::Table pick(flat::Tables tables) { return tables[below(tables.size)]; }

  uint64_t state_;
};

}  // namespace
}  // namespace edgeling

extern "C" size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t size, size_t max_size, unsigned seed) {
  edgeling::Mutator mutator(seed);
  if (size < 8 || mutator.below(16) == 0) return LLVMFuzzerMutate(data, size, max_size);
  const bool is_program = !edgeling::tasks::TokenizerTables::recognizes({data, size});
  for (uint64_t edits = 1 + mutator.below(2) * mutator.below(3); edits > 0; --edits) {
    constexpr size_t kWidths[] = {1, 4, 4, 8};
    const size_t width = kWidths[mutator.below(4)];
    if (is_program && mutator.below(3)) {
      mutator.change_argument({data, size});
    } else {
      mutator.change_number(data + mutator.below(size / width) * width, width);
    }
  }
  return size;
}
