#include "runner/ggml/program.h"

#include "runner/gpt2/error.h"
#include "runner/measure/process_meter.h"

namespace ridgeline {

Program::Program(const VulkanDevice& device, size_t most_nodes)
    : device_(device),
      context_(NewContext(most_nodes, ggml_graph_overhead_custom(most_nodes, false))),
      graph_(ggml_new_graph_custom(context_.get(), most_nodes, false)),
      allocator_(ggml_gallocr_new(ggml_backend_get_default_buffer_type(device.backend()))) {}

ggml_tensor* Program::Product(ggml_tensor* matrix, ggml_tensor* x) const {
  ggml_tensor* const product = ggml_mul_mat(context(), matrix, x);
  ggml_mul_mat_set_prec(product, GGML_PREC_F32);
  return product;
}

void Program::Append(ggml_tensor* node) { ggml_build_forward_expand(graph_, node); }

ggml_tensor* Program::Add(Operator op, ggml_tensor* result) {
  Append(result);
  launches_.push_back({op, ggml_graph_n_nodes(graph_)});
  return result;
}

void Program::Finish() {
  for (const ggml_tensor* node : std::span(ggml_graph_nodes(graph_), ggml_graph_n_nodes(graph_))) {
    if (ggml_backend_supports_op(device_.backend(), node)) continue;
    throw Error(Fault::kUnsupported, "this Vulkan device cannot run ggml's ", ggml_op_desc(node),
                " for ", node->ne[0], "×", ggml_nrows(node), " numbers, with tensors limited to ",
                device_.max_tensor_bytes(), " bytes; use a shorter sequence or a smaller model");
  }
  if (!ggml_gallocr_alloc_graph(allocator_.get(), graph_)) ThrowOutOfDeviceMemory();
}

void Program::Compute(ggml_cgraph* graph) const {
  const ggml_status status = ggml_backend_graph_compute(device_.backend(), graph);
  if (status == GGML_STATUS_ALLOC_FAILED) ThrowOutOfDeviceMemory();
  if (status != GGML_STATUS_SUCCESS) throw Error(Fault::kInternal, ggml_status_to_string(status));
}

void Program::Run() const { Compute(graph_); }

void Program::Trace(std::vector<Span>& spans) const {
  int next = 0;
  for (const Launch& launch : launches_) {
    const size_t count = launch.end - next;
    const ggml_context_ptr holder = NewContext(1, ggml_graph_overhead_custom(count, false));
    ggml_cgraph* const part = ggml_new_graph_custom(holder.get(), count, false);
    for (; next < launch.end; ++next) ggml_graph_add_node(part, ggml_graph_node(graph_, next));
    const double start = ProcessMeter().Seconds();
    Compute(part);
    spans.push_back({launch.op, start, ProcessMeter().Seconds() - start});
  }
}

int64_t Program::bytes() const {
  return static_cast<int64_t>(ggml_gallocr_get_buffer_size(allocator_.get(), 0));
}

}  // namespace ridgeline
