#include "runner/ggml/program.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "model/error.h"
#include "runner/ggml/timestamps.h"

namespace ridgeline {

namespace {

double FlopsOf(const ggml_tensor* node) {
  if (node->op == GGML_OP_FLASH_ATTN_EXT) return 4.0 * node->src[1]->ne[1] * ggml_nelements(node);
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

bool Program::CanRun(const ggml_tensor* node) const {
  return ggml_backend_supports_op(device_.backend(), node);
}

void Program::Finish() {
  for (const ggml_tensor* node : std::span(ggml_graph_nodes(graph_), ggml_graph_n_nodes(graph_))) {
    if (CanRun(node)) continue;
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

void Program::Run() const {
  const auto run = [&](ggml_cgraph* graph) {
    device_.Submit(graph);
    device_.Synchronize();
  };
  if (submissions_.empty()) run(graph_);
  for (const Part& part : submissions_) run(part.graph);
}

void Program::Trace(std::vector<Span>& spans) const {
  if (device_.tick_seconds() == 0) return Run();
  const Timestamps timestamps(2 * ggml_graph_n_nodes(graph_), device_.tick_seconds());
  std::vector<size_t> ends;  // Of each launch's command buffers.
  for (int next = 0; const Launch& launch : launches_) {
    device_.Submit(PartOf(std::exchange(next, launch.end), launch.end).graph);
    ends.push_back(timestamps.count());
  }
  device_.Synchronize();
  const std::vector<Timestamps::Interval> buffers = timestamps.Read();
  for (size_t launch = 0, buffer = 0; launch < launches_.size(); ++launch) {
    Span& span = spans.emplace_back(Span{launches_[launch].op, buffers.at(buffer).start_s});
    for (; buffer < ends[launch]; ++buffer) span.seconds += buffers[buffer].seconds;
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
