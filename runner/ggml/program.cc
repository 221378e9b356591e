#include "runner/ggml/program.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "model/error.h"
#include "runner/sdk/process_meter.h"

namespace ridgeline {

namespace {

double FlopsOf(const ggml_tensor* node) {
  const bool multiplies = node->op == GGML_OP_MUL_MAT || node->op == GGML_OP_MUL_MAT_ID;
  return multiplies ? 2.0 * node->src[0]->ne[0] * ggml_nelements(node) : 0;
}

}  // namespace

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

  // The parts lose ggml's fusions, which count for little beside so much arithmetic.
  int begin = 0;
  double flops = 0;
  for (int i = 0; i < ggml_graph_n_nodes(graph_); ++i) {
    const double more = FlopsOf(ggml_graph_node(graph_, i));
    if (more > 0 && flops > 0 && flops + more > device_.max_submit_flops()) {
      submissions_.push_back(PartOf(std::exchange(begin, i), i));
      flops = 0;
    }
    flops += more;
  }
  if (begin > 0) submissions_.push_back(PartOf(begin, ggml_graph_n_nodes(graph_)));
}

Program::Part Program::PartOf(int begin, int end) const {
  const size_t count = end - begin;
  Part part{NewContext(1, ggml_graph_overhead_custom(count, false))};
  part.graph = ggml_new_graph_custom(part.holder.get(), count, false);
  for (int i = begin; i < end; ++i) ggml_graph_add_node(part.graph, ggml_graph_node(graph_, i));
  return part;
}

void Program::Submit(ggml_cgraph* graph) const {
  const ggml_status status = ggml_backend_graph_compute(device_.backend(), graph);
  if (status == GGML_STATUS_ALLOC_FAILED) ThrowOutOfDeviceMemory();
  if (status != GGML_STATUS_SUCCESS) throw Error(Fault::kEngineLost, ggml_status_to_string(status));
}

void Program::Run() const {
  if (submissions_.empty()) Submit(graph_);
  for (const Part& part : submissions_) Submit(part.graph);
}

void Program::Trace(std::vector<Span>& spans) const {
  int next = 0;
  for (const Launch& launch : launches_) {
    const Part part = PartOf(std::exchange(next, launch.end), launch.end);
    const double start = ProcessMeter().Seconds();
    Submit(part.graph);
    spans.push_back({launch.op, start, ProcessMeter().Seconds() - start});
  }
}

std::vector<double> Program::SubmittedFlops() const {
  const auto flops_of = [](ggml_cgraph* graph) {
    ggml_tensor** const nodes = ggml_graph_nodes(graph);
    return std::transform_reduce(nodes, nodes + ggml_graph_n_nodes(graph), 0.0, std::plus(),
                                 FlopsOf);
  };
  if (submissions_.empty()) return {flops_of(graph_)};
  std::vector<double> flops(submissions_.size());
  std::ranges::transform(submissions_, flops.begin(), flops_of, &Part::graph);
  return flops;
}

int64_t Program::bytes() const {
  return static_cast<int64_t>(ggml_gallocr_get_buffer_size(allocator_.get(), 0));
}

}  // namespace ridgeline
