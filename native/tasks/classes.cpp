#include "tasks/classes.h"

#include <stdlib.h>

namespace edgeling::tasks {
namespace {

// Turns one row of scores into probabilities.
class Probabilities {
 public:
  Probabilities(const float* scores, int64_t count, Activation activation)
      : activation_(activation), best_(scores[best_of(scores, count)]) {
    if (activation != Activation::kSoftmax) return;
    double sum = 0;
    for (int64_t i = 0; i < count; ++i) sum += scores[i] >= 0 ? scores[i] : INFINITY;
    if (fabs(sum - 1) < 1e-3) activation_ = Activation::kNone;  // The model has taken the softmax itself.
    divisor_ = softmax_divisor(scores, count, best_);
  }

  float of(double score) const {
    if (activation_ == Activation::kSoftmax) return static_cast<float>(exp(score - best_) / divisor_);
    return static_cast<float>(activation_ == Activation::kSigmoid ? 1 / (1 + exp(-score)) : score);
  }

 private:
  Activation activation_;
  float best_;
  double divisor_ = 1;
};

}  // namespace

bool rank_classes(const Record& record, const Floats& scores, List<edgeling_class>& classes) {
  const int64_t count = scores.shape[0];
  if (!classes.resize(count)) return false;
  const Probabilities probabilities(scores.data, count, record.activation);
  for (int32_t i = 0; i < count; ++i)
    classes[i] = {record.label(i), i, scores.data[i], probabilities.of(scores.data[i])};
  qsort(classes.data(), classes.size(), sizeof(edgeling_class), [](const void* left, const void* right) {
    const auto &a = *static_cast<const edgeling_class*>(left), &b = *static_cast<const edgeling_class*>(right);
    return rank_order(a.score, a.index, b.score, b.index);
  });
  return true;
}

// As the aggregation that transformers calls "simple".
bool group_entities(const Record& record, const Floats& scores, const List<Token>& tokens,
                    List<edgeling_entity>& entities) {
  entities.clear();
  const int64_t count = scores.shape[1];
  int run = 0;  // The tokens of the last entity, while it may go on.
  for (size_t i = 0; i < tokens.size(); ++i) {
    if (tokens[i].framing) continue;
    const float* row = scores.data + i * count;
    const int32_t best = static_cast<int32_t>(best_of(row, count));
    const Text label = record.label(best);
    const bool begins = label.starts_with("B-");
    const char* name = label.data + (begins || label.starts_with("I-") ? 2 : 0);
    if (Text(name) == "O") {
      run = 0;
      continue;
    }
    const float probability = Probabilities(row, count, record.activation).of(row[best]);
    if (run && !begins && (label.size ? Text(name) == entities.last().label : best == entities.last().index)) {
      entities.last().score += (probability - entities.last().score) / static_cast<float>(++run);
      entities.last().end = tokens[i].end;
    } else {
      if (!entities.push({name, best, probability, tokens[i].start, tokens[i].end})) return false;
      run = 1;
    }
  }
  return true;
}

}  // namespace edgeling::tasks
