#include "runner/ggml/vulkan_multiplier.h"

#include <array>
#include <cstring>
#include <map>

#include "runner/ggml/compute_queue.h"

namespace ridgeline {
namespace {

constexpr uint32_t kNaiveShader[] = {
#include "matmul_naive.inc"
};
constexpr uint32_t kTiledShader[] = {
#include "matmul_tiled.inc"
};

constexpr VkDeviceSize kMatrixBytes = kMatmulSize * kMatmulSize * sizeof(float);
constexpr uint32_t kMatrices = 3;

VkResult CreatePipeline(VkDevice device, const VkComputePipelineCreateInfo* info,
                        const VkAllocationCallbacks* allocator, VkPipeline* pipeline) {
  return vkCreateComputePipelines(device, nullptr, 1, info, allocator, pipeline);
}

class VulkanMultiplier : public Multiplier {
 public:
  VulkanMultiplier(const VulkanPlace& place, const Operands& operands)
      : queue_(place.index), staging_(queue_.NewHostBuffer(kMatrixBytes)) {
    for (VkBuffer& matrix : matrices_) matrix = queue_.NewDeviceBuffer(kMatrixBytes).handle;
    Upload(operands.left, matrices_[0]);
    Upload(operands.right, matrices_[1]);
    BindMatrices();
  }

  void Prepare(const MatmulCase& c, const Slice& slice) override {
    const Workgroup group = WorkgroupFor(c, warp_size(), queue_.most_invocations());
    VkPipeline& pipeline = pipelines_[{c.kernel, group.columns * group.rows}];
    if (pipeline == nullptr) pipeline = NewPipeline(c.kernel, group);
    slice_bytes_ = slice.rows * kMatmulSize * sizeof(float);
    queue_.Record([&](VkCommandBuffer commands) {
      vkCmdFillBuffer(commands, matrices_[2], 0, slice_bytes_, 0);
    });
    queue_.Submit();

    // One workgroup a dispatch, each waiting for the last, or else all of them in one.
    const auto columns = static_cast<uint32_t>(c.warps > 0 ? group.columns : slice.columns);
    const auto rows = static_cast<uint32_t>(c.warps > 0 ? group.rows : slice.rows);
    queue_.Record([&](VkCommandBuffer commands) {
      vkCmdBindPipeline(commands, VK_PIPELINE_BIND_POINT_COMPUTE, pipeline);
      vkCmdBindDescriptorSets(commands, VK_PIPELINE_BIND_POINT_COMPUTE, layout_, 0, 1, &bindings_,
                              0, nullptr);
      for (uint32_t row = 0; row < slice.rows; row += rows) {
        for (uint32_t column = 0; column < slice.columns; column += columns) {
          const std::array corner = {column, row};
          vkCmdPushConstants(commands, layout_, VK_SHADER_STAGE_COMPUTE_BIT, 0, sizeof corner,
                             corner.data());
          vkCmdDispatch(commands, columns / group.columns, rows / group.rows, 1);
          AddBarrier(commands);
        }
      }
    });
  }

  void Multiply() override { queue_.Submit(); }

  std::span<const float> Result() override {
    Copy(matrices_[2], staging_.handle, slice_bytes_);
    // The mapping may be uncached, and so slow to read number by number.
    result_.resize(slice_bytes_ / sizeof(float));
    std::memcpy(result_.data(), staging_.mapped, slice_bytes_);
    return result_;
  }

  int64_t warp_size() const override { return queue_.warp_size(); }
  int64_t device_bytes() const override { return kMatrices * kMatrixBytes; }

 private:
  void Copy(VkBuffer from, VkBuffer to, VkDeviceSize bytes) {
    const VkBufferCopy region{.size = bytes};
    queue_.Record(
        [&](VkCommandBuffer commands) { vkCmdCopyBuffer(commands, from, to, 1, &region); });
    queue_.Submit();
  }

  void Upload(const std::vector<float>& values, VkBuffer to) {
    std::memcpy(staging_.mapped, values.data(), kMatrixBytes);
    Copy(staging_.handle, to, kMatrixBytes);
  }

  void BindMatrices() {
    constexpr VkDescriptorType kType = VK_DESCRIPTOR_TYPE_STORAGE_BUFFER;
    std::array<VkDescriptorSetLayoutBinding, kMatrices> slots{};
    std::array<VkDescriptorBufferInfo, kMatrices> buffers{};
    for (uint32_t i = 0; i < kMatrices; ++i) {
      slots[i] = {i, kType, 1, VK_SHADER_STAGE_COMPUTE_BIT};
      buffers[i] = {matrices_[i], 0, kMatrixBytes};
    }
    VkDescriptorSetLayout set =
        queue_.Make(vkCreateDescriptorSetLayout, vkDestroyDescriptorSetLayout,
                    {.sType = VK_STRUCTURE_TYPE_DESCRIPTOR_SET_LAYOUT_CREATE_INFO,
                     .bindingCount = kMatrices,
                     .pBindings = slots.data()});
    const VkPushConstantRange corner{VK_SHADER_STAGE_COMPUTE_BIT, 0, 2 * sizeof(uint32_t)};
    layout_ = queue_.Make(vkCreatePipelineLayout, vkDestroyPipelineLayout,
                          {.sType = VK_STRUCTURE_TYPE_PIPELINE_LAYOUT_CREATE_INFO,
                           .setLayoutCount = 1,
                           .pSetLayouts = &set,
                           .pushConstantRangeCount = 1,
                           .pPushConstantRanges = &corner});
    const VkDescriptorPoolSize room{kType, kMatrices};
    const VkDescriptorSetAllocateInfo wanted{
        .sType = VK_STRUCTURE_TYPE_DESCRIPTOR_SET_ALLOCATE_INFO,
        .descriptorPool = queue_.Make(vkCreateDescriptorPool, vkDestroyDescriptorPool,
                                      {.sType = VK_STRUCTURE_TYPE_DESCRIPTOR_POOL_CREATE_INFO,
                                       .maxSets = 1,
                                       .poolSizeCount = 1,
                                       .pPoolSizes = &room}),
        .descriptorSetCount = 1,
        .pSetLayouts = &set};
    CheckVulkan(vkAllocateDescriptorSets(queue_.device(), &wanted, &bindings_));
    const VkWriteDescriptorSet write{.sType = VK_STRUCTURE_TYPE_WRITE_DESCRIPTOR_SET,
                                     .dstSet = bindings_,
                                     .descriptorCount = kMatrices,
                                     .descriptorType = kType,
                                     .pBufferInfo = buffers.data()};
    vkUpdateDescriptorSets(queue_.device(), 1, &write, 0, nullptr);
  }

  VkPipeline NewPipeline(MatmulKernel kernel, const Workgroup& group) {
    using Code = std::span<const uint32_t>;
    const Code code = kernel == MatmulKernel::kTiled ? Code(kTiledShader) : Code(kNaiveShader);
    constexpr VkSpecializationMapEntry kEntries[] = {{0, 0, 4}, {1, 4, 4}, {2, 8, 4}};
    const uint32_t values[] = {group.columns, group.rows, kMatmulSize};
    const VkSpecializationInfo constants{std::size(kEntries), kEntries, sizeof values, values};
    return queue_.Make(
        CreatePipeline, vkDestroyPipeline,
        {.sType = VK_STRUCTURE_TYPE_COMPUTE_PIPELINE_CREATE_INFO,
         .stage = {.sType = VK_STRUCTURE_TYPE_PIPELINE_SHADER_STAGE_CREATE_INFO,
                   .stage = VK_SHADER_STAGE_COMPUTE_BIT,
                   .module = queue_.Make(vkCreateShaderModule, vkDestroyShaderModule,
                                         {.sType = VK_STRUCTURE_TYPE_SHADER_MODULE_CREATE_INFO,
                                          .codeSize = code.size_bytes(),
                                          .pCode = code.data()}),
                   .pName = "main",
                   .pSpecializationInfo = &constants},
         .layout = layout_});
  }

  ComputeQueue queue_;
  ComputeQueue::Buffer staging_;
  std::array<VkBuffer, kMatrices> matrices_{};  // Left, right and result.
  VkPipelineLayout layout_ = nullptr;
  VkDescriptorSet bindings_ = nullptr;
  std::map<std::pair<MatmulKernel, uint32_t>, VkPipeline> pipelines_;
  VkDeviceSize slice_bytes_ = 0;
  std::vector<float> result_;
};

}  // namespace

std::unique_ptr<Multiplier> NewVulkanMultiplier(const VulkanPlace& place,
                                                const Operands& operands) {
  return std::make_unique<VulkanMultiplier>(place, operands);
}

}  // namespace ridgeline
