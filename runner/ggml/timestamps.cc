#include "runner/ggml/timestamps.h"

#include <dlfcn.h>
#include <vulkan/vulkan.h>

#include <map>
#include <string_view>

#include "model/error.h"
#include "runner/ggml/compute_queue.h"

namespace ridgeline {
namespace {

struct {
  VkDevice device = nullptr;
  VkQueryPool pool = nullptr;  // Null unless timestamps are wanted.
  uint32_t room = 0;           // In command buffers, as is the next.
  uint32_t begun = 0;
  std::map<VkCommandBuffer, uint32_t> open;
} queries;

VKAPI_ATTR void GetQueueAndNoteDevice(VkDevice device, uint32_t family, uint32_t index,
                                      VkQueue* queue) {
  queries.device = device;
  vkGetDeviceQueue(device, family, index, queue);
}

VKAPI_ATTR VkResult BeginWithTimestamp(VkCommandBuffer commands,
                                       const VkCommandBufferBeginInfo* info) {
  const VkResult result = vkBeginCommandBuffer(commands, info);
  if (result != VK_SUCCESS || queries.pool == nullptr || queries.begun++ >= queries.room)
    return result;
  const uint32_t first = queries.open[commands] = 2 * (queries.begun - 1);
  vkCmdResetQueryPool(commands, queries.pool, first, 2);
  AddBarrier(commands);  // Or its kernels might overlap those of the last.
  vkCmdWriteTimestamp(commands, VK_PIPELINE_STAGE_ALL_COMMANDS_BIT, queries.pool, first);
  return result;
}

VKAPI_ATTR VkResult EndWithTimestamp(VkCommandBuffer commands) {
  if (const auto first = queries.open.extract(commands))
    vkCmdWriteTimestamp(commands, VK_PIPELINE_STAGE_ALL_COMMANDS_BIT, queries.pool,
                        first.mapped() + 1);
  return vkEndCommandBuffer(commands);
}

}  // namespace

Timestamps::Timestamps(size_t most_buffers, double tick_seconds) : tick_seconds_(tick_seconds) {
  if (queries.device == nullptr)
    throw Error(Fault::kUnsupported, "this build of ggml cannot be profiled; remove `profile`");
  queries.room = static_cast<uint32_t>(most_buffers);
  queries.begun = 0;
  const VkQueryPoolCreateInfo pool{.sType = VK_STRUCTURE_TYPE_QUERY_POOL_CREATE_INFO,
                                   .queryType = VK_QUERY_TYPE_TIMESTAMP,
                                   .queryCount = 2 * queries.room};
  CheckVulkan(vkCreateQueryPool(queries.device, &pool, nullptr, &queries.pool));
}

Timestamps::~Timestamps() {
  vkDeviceWaitIdle(queries.device);
  vkDestroyQueryPool(queries.device, std::exchange(queries.pool, nullptr), nullptr);
  queries.open.clear();
}

size_t Timestamps::count() const { return queries.begun; }

std::vector<Timestamps::Interval> Timestamps::Read() const {
  if (queries.begun > queries.room || !queries.open.empty())
    throw Error(Fault::kInternal, "some of ggml's command buffers have no timestamps");
  std::vector<uint64_t> ticks(2 * queries.begun);
  CheckVulkan(vkGetQueryPoolResults(queries.device, queries.pool, 0, 2 * queries.begun,
                                    ticks.size() * sizeof(uint64_t), ticks.data(), sizeof(uint64_t),
                                    VK_QUERY_RESULT_64_BIT | VK_QUERY_RESULT_WAIT_BIT));
  std::vector<Interval> intervals;
  for (size_t i = 0; i < ticks.size(); i += 2) {
    // A counter of 36 bits, as some devices have, wraps about once an hour.
    const uint64_t passed = (ticks[i + 1] - ticks[i]) % (uint64_t{1} << 36);
    intervals.push_back({ticks[i] * tick_seconds_, passed * tick_seconds_});
  }
  return intervals;
}

}  // namespace ridgeline

// NOLINTBEGIN(readability-identifier-naming): Vulkan's own names.
extern "C" VKAPI_ATTR PFN_vkVoidFunction vkGetInstanceProcAddr(VkInstance instance,
                                                               const char* pName) {
  // NOLINTEND(readability-identifier-naming)
  const std::string_view name = pName;
  if (name == "vkGetDeviceQueue")
    return reinterpret_cast<PFN_vkVoidFunction>(ridgeline::GetQueueAndNoteDevice);
  if (name == "vkBeginCommandBuffer")
    return reinterpret_cast<PFN_vkVoidFunction>(ridgeline::BeginWithTimestamp);
  if (name == "vkEndCommandBuffer")
    return reinterpret_cast<PFN_vkVoidFunction>(ridgeline::EndWithTimestamp);
  static const auto loaders =
      reinterpret_cast<PFN_vkGetInstanceProcAddr>(dlsym(RTLD_NEXT, "vkGetInstanceProcAddr"));
  return loaders(instance, pName);
}
