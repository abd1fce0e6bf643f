#include "runner/answers.h"

#include "core/tensor.h"

namespace edgeling::runner {
namespace {

constexpr size_t kPrintedClasses = 5;

// `fields` writes an item's fields, and prints its line.
template <class Item, class Fields>
void write_list(Report& report, const Item* items, size_t count, const Fields& fields) {
  report.print("[");
  for (size_t i = 0; i < count; ++i) {
    report.print("%s{", i ? "," : "");
    fields(items[i]);
    report.print("}");
  }
  report.print("]");
}

template <class Item>
void write_label(Report& report, const Item& item) {
  report.print(R"("label":)");
  report.print_text(item.label);
  report.print(R"(,"index":%d)", static_cast<int>(item.index));
}

void write_array(Report& report, const char* key, size_t case_number, const void* data, DType dtype,
                 const Shape& shape) {
  edgeling_value value{};
  value.dtype = static_cast<int32_t>(dtype);
  value.data = const_cast<void*>(data);
  for (; value.rank < shape.rank; ++value.rank) value.sizes[value.rank] = shape[value.rank];
  char name[64];
  snprintf(name, sizeof name, "%s_%zu.raw", key, case_number);
  report.print(R"("%s":{)", key);
  report.add_value(name, value);
  report.print("}");
}

void write_classes(Report& report, const edgeling_class* classes, size_t count) {
  write_list(report, classes, count, [&](const edgeling_class& each) {
    write_label(report, each);
    report.print_field("score", each.score);
    report.print_field("probability", each.probability);
    if (&each < classes + min(count, kPrintedClasses))
      printf("  %.3f  %s (%d)\n", each.probability, each.label, static_cast<int>(each.index));
  });
}

void write_detections(Report& report, const edgeling_detection* detections, size_t count) {
  write_list(report, detections, count, [&](const edgeling_detection& each) {
    write_label(report, each);
    report.print_field("score", each.score);
    report.print_field("x0", each.x0);
    report.print_field("y0", each.y0);
    report.print_field("x1", each.x1);
    report.print_field("y1", each.y1);
    printf("  %.3f  %s (%d) at %.0f, %.0f to %.0f, %.0f\n", each.score, each.label, static_cast<int>(each.index),
           each.x0, each.y0, each.x1, each.y1);
  });
}

void write_segmentation(Report& report, const edgeling_segmentation& found, size_t case_number) {
  report.print(R"({"segments":)");
  write_list(report, found.segments, found.segment_count, [&](const edgeling_segment_info& each) {
    write_label(report, each);
    report.print_field("share", each.share);
    printf("  %.3f  %s (%d)\n", each.share, each.label, static_cast<int>(each.index));
  });
  report.print("},");
  write_array(report, "mask", case_number, found.mask, DType::kUInt16, Shape::of(found.height, found.width));
}

void write_entities(Report& report, const edgeling_entity* entities, size_t count, const char* text) {
  write_list(report, entities, count, [&](const edgeling_entity& each) {
    write_label(report, each);
    report.print_field("score", each.score);
    report.print(R"(,"start":%zu,"end":%zu)", each.start, each.end);
    printf("  %.3f  %s: %.*s\n", each.score, each.label, static_cast<int>(each.end - each.start), text + each.start);
  });
}

void write_transcript(Report& report, const edgeling_transcript& said) {
  report.print(R"({"text":)");
  report.print_text(said.text);
  report.print(R"(,"language":)");
  report.print_text(said.language);
  report.print(R"(,"segments":)");
  write_list(report, said.segments, said.segment_count, [&](const edgeling_spoken& each) {
    report.print(R"("text":)");
    report.print_text(each.text);
    report.print_field("start", each.start);
    report.print_field("end", each.end);
  });
  report.print("}");
  printf("  %s\n", said.text);
}

}  // namespace

Status answer(edgeling_task* task, const TaskInput& input, size_t case_number, Report& report, edgeling_error* error) {
  const int32_t kind = edgeling_task_kind_of(task);
  size_t count;
  if (kind == EDGELING_TASK_EMBEDDING) {
    const float* embedding;
    EL_TRY(edgeling_embed(task, input.text, &embedding, &count, error));
    write_array(report, "embedding", case_number, embedding, DType::kFloat32, Shape::of(static_cast<int64_t>(count)));
    for (size_t i = 0; i < count; ++i) printf(" %.6g%s", embedding[i], i + 1 < count ? "" : "\n");
    return kOk;
  }
  report.print(R"("answer":)");
  if (kind == EDGELING_TASK_DETECTION) {
    const edgeling_detection* detections;
    EL_TRY(edgeling_detect(task, input.image, input.threshold, &detections, &count, error));
    write_detections(report, detections, count);
  } else if (kind == EDGELING_TASK_SEGMENTATION) {
    const edgeling_segmentation* segmentation;
    EL_TRY(edgeling_segment(task, input.image, &segmentation, error));
    write_segmentation(report, *segmentation, case_number);
  } else if (kind == EDGELING_TASK_TOKEN_CLASSIFICATION) {
    const edgeling_entity* entities;
    EL_TRY(edgeling_find_entities(task, input.text, &entities, &count, error));
    write_entities(report, entities, count, input.text->utf8);
  } else if (kind == EDGELING_TASK_CTC_SPEECH || kind == EDGELING_TASK_SPEECH) {
    const edgeling_transcript* transcript;
    EL_TRY(edgeling_transcribe_with(task, input.audio, &input.speech, &transcript, error));
    write_transcript(report, *transcript);
  } else {
    const edgeling_class* classes;
    EL_TRY(kind == EDGELING_TASK_IMAGE_CLASSIFICATION
               ? edgeling_classify_image(task, input.image, &classes, &count, error)
               : edgeling_classify_text(task, input.text, &classes, &count, error));
    write_classes(report, classes, count);
  }
  return kOk;
}

}  // namespace edgeling::runner
