#pragma once

#include <vector>

#include "measure/profile.h"
#include "runner/ggml/vulkan_device.h"

namespace ridgeline {

// A ggml graph with its temporary memory. Build nodes in context(), Add them in the order in which
// they are to run, then Finish, then Run any number of times.
class Program {
 public:
  // `device` must outlive the program.
  Program(const VulkanDevice& device, size_t most_nodes);

  ggml_context* context() const { return context_.get(); }

  // The node of a matrix product, which sums in fp32 whatever its operands are.
  ggml_tensor* Product(ggml_tensor* matrix, ggml_tensor* x) const;

  // Appends `result`, and whatever it needs that is not in yet, as one launch of `op`.
  ggml_tensor* Add(Operator op, ggml_tensor* result);

  // Appends it as part of the next launch.
  void Append(ggml_tensor* node);

  bool CanRun(const ggml_tensor* node) const;
  // Throws Error if the device lacks room, or a kernel for any node.
  void Finish();

  // Returns once the device has finished.
  void Run() const;

  // The same, with a span for each operator, unless the device has no timestamps.
  void Trace(std::vector<Span>& spans) const;

  int64_t bytes() const;

  // The FLOPs of each part that Run hands to the device on its own.
  std::vector<double> SubmittedFlops() const;

 private:
  struct Launch {
    Operator op;
    int end;  // Of its nodes in the graph.
  };

  // Some consecutive nodes as a graph of their own.
  struct Part {
    ggml_context_ptr holder;
    ggml_cgraph* graph;
  };

  Part PartOf(int begin, int end) const;

  const VulkanDevice& device_;
  ggml_context_ptr context_;
  ggml_cgraph* graph_;
  ggml_gallocr_ptr allocator_;
  std::vector<Launch> launches_;
  std::vector<Part> submissions_;  // Empty if the whole graph is one.
};

}  // namespace ridgeline
