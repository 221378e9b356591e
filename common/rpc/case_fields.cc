#include "common/rpc/case_fields.h"

#include "measure/columns.h"

namespace ridgeline {
namespace {

using google::protobuf::FieldDescriptor;
using google::protobuf::Message;

const FieldDescriptor* FieldOf(const Message& part, const Key& key) {
  return part.GetDescriptor()->FindFieldByName(key.column);
}

}  // namespace

void SetField(Message& part, const Key& key, const Cell& value) {
  const FieldDescriptor* const field = FieldOf(part, key);
  if (field->cpp_type() == FieldDescriptor::CPPTYPE_STRING) {
    part.GetReflection()->SetString(&part, field, std::get<std::string>(value));
  } else if (key.rate != nullptr) {
    part.GetReflection()->SetDouble(&part, field, std::get<double>(value));
  } else if (field->cpp_type() == FieldDescriptor::CPPTYPE_INT32) {
    part.GetReflection()->SetInt32(&part, field, static_cast<int32_t>(std::get<int64_t>(value)));
  } else {
    part.GetReflection()->SetInt64(&part, field, std::get<int64_t>(value));
  }
}

int64_t CountIn(const Message& part, const Key& key) {
  const FieldDescriptor* const field = FieldOf(part, key);
  return field->cpp_type() == FieldDescriptor::CPPTYPE_INT32
             ? part.GetReflection()->GetInt32(part, field)
             : part.GetReflection()->GetInt64(part, field);
}

Cell CellOf(const Key& key, const v1::Setup& setup, const v1::Work& work) {
  if (key.column == col::kModel) return TextOrNull(setup.model().name());
  if (key.column == col::kWeights) return TextOrNull(setup.model().weights());
  if (key.column == col::kSequenceLength && !setup.prompts().empty()) return {};
  const Message& part = key.part == Key::Part::kSetup ? static_cast<const Message&>(setup) : work;
  const FieldDescriptor* const field = FieldOf(part, key);
  if (field == nullptr) return {};
  if (key.rate != nullptr) {
    const double rate = part.GetReflection()->GetDouble(part, field);
    return rate > 0 ? Cell(rate) : Cell();
  }
  return field->cpp_type() == FieldDescriptor::CPPTYPE_STRING
             ? TextOrNull(part.GetReflection()->GetString(part, field))
             : CountOrNull(CountIn(part, key));
}

}  // namespace ridgeline
