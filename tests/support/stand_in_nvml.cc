// Takes the place of libnvidia-ml.so.1: an RTX 3060, a card that may not be opened, and an A100 in
// MIG mode with two instances. STAND_IN_NVML names a way to misbehave. Like an older driver's, it
// lacks nvmlDeviceGetCurrentClocksEventReasons.

#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <fstream>
#include <string_view>

namespace {

enum Code { kSuccess = 0, kNotSupported = 3, kNoPermission = 4, kNotFound = 6, kTooSmall = 7 };

struct Card {
  const char* name;
  const char* uuid;
  unsigned bus;
  unsigned long long memory;
};

Card geforce{"NVIDIA GeForce RTX 3060", "GPU-3060aaaa-0000-1111-2222-333344445555", 0x41,
             12ULL << 30};
Card a100{"NVIDIA A100-SXM4-80GB", "GPU-a100bbbb-0000-1111-2222-333344445555", 0xB7, 80ULL << 30};
Card instances[] = {{"NVIDIA A100-SXM4-80GB MIG 3g.40gb", "MIG-aaaa", 0, 40ULL << 30},
                    {"NVIDIA A100-SXM4-80GB MIG 1g.10gb", "MIG-bbbb", 0, 10ULL << 30}};

bool Does(std::string_view fault) {
  const char* const chosen = std::getenv("STAND_IN_NVML");
  return chosen != nullptr && chosen == fault;
}

template <typename T>
int Give(T value, T* into, bool supported = true) {
  if (supported) *into = value;
  return supported ? kSuccess : kNotSupported;
}

int GiveText(const char* text, char* into, unsigned size) {
  return std::snprintf(into, size, "%s", text) < static_cast<int>(size) ? kSuccess : kTooSmall;
}

}  // namespace

extern "C" {

int nvmlInit_v2() {
  while (Does("hangs at start")) sleep(1000);
  return Does("mismatch") ? 18 : kSuccess;
}
int nvmlShutdown() { return kSuccess; }
int nvmlSystemGetDriverVersion(char* into, unsigned size) { return GiveText("580.65", into, size); }
int nvmlDeviceGetCount_v2(unsigned* count) { return Give(3U, count); }

int nvmlDeviceGetHandleByIndex_v2(unsigned index, Card** card) {
  return index == 1 ? kNoPermission : Give(index == 0 ? &a100 : &geforce, card);
}

int nvmlDeviceGetHandleByUUID(const char* uuid, Card** into) {
  for (Card* card : {&geforce, &a100, &instances[0], &instances[1]}) {
    if (std::strcmp(card->uuid, uuid) == 0) return Give(card, into);
  }
  return kNotFound;
}

int nvmlDeviceGetName(Card* card, char* into, unsigned size) {
  return GiveText(card->name, into, size);
}
int nvmlDeviceGetUUID(Card* card, char* into, unsigned size) {
  return GiveText(card->uuid, into, size);
}
int nvmlDeviceGetMemoryInfo(Card* card, unsigned long long* total) {
  return Give(Does("has 8 GB") ? 8ULL << 30 : card->memory, total);
}

int nvmlDeviceGetPciInfo_v3(Card* card, unsigned* words) {
  std::memset(words, 0, 68);
  return Give(card->bus, &words[5]);
}

int nvmlDeviceGetCudaComputeCapability(Card* card, int* major, int* minor) {
  *major = 8;
  return Give(card == &a100 ? 0 : 6, minor);
}

int nvmlDeviceGetEnforcedPowerLimit(Card* card, unsigned* milliwatts) {
  return Give(400'000U, milliwatts, card == &a100);
}

// The limit lies in the file that STAND_IN_POWER_LIMIT names, and so outlasts the process.
int nvmlDeviceGetPowerManagementLimit(Card*, unsigned* milliwatts) {
  const char* const file = std::getenv("STAND_IN_POWER_LIMIT");
  return file != nullptr && std::ifstream(file) >> *milliwatts ? kSuccess : kNotSupported;
}
int nvmlDeviceSetPowerManagementLimit(Card*, unsigned milliwatts) {
  if (Does("is unprivileged")) return kNoPermission;
  // In place, so that no reader finds it empty. All limits have six digits.
  std::fstream(std::getenv("STAND_IN_POWER_LIMIT")) << milliwatts;
  return kSuccess;
}
int nvmlDeviceGetPowerManagementDefaultLimit(Card*, unsigned* milliwatts) {
  return Give(170'000U, milliwatts);
}
int nvmlDeviceGetPowerManagementLimitConstraints(Card*, unsigned* least, unsigned* most) {
  *least = 100'000;
  return Give(212'000U, most);
}
int nvmlDeviceGetCurrPcieLinkWidth(Card*, unsigned* lanes) {
  return Give(Does("is on a riser") ? 1U : 16U, lanes);
}
int nvmlDeviceGetMaxPcieLinkWidth(Card*, unsigned* lanes) { return Give(16U, lanes); }
int nvmlDeviceGetCurrPcieLinkGeneration(Card*, unsigned* generation) {
  return Give(4U, generation);
}
int nvmlDeviceGetMaxPcieLinkGeneration(Card*, unsigned* generation) { return Give(4U, generation); }
int nvmlDeviceGetComputeMode(Card*, int* mode) { return Give(Does("is exclusive") ? 3 : 0, mode); }

int nvmlDeviceGetMigMode(Card* card, unsigned* current, unsigned* pending) {
  *pending = 1;
  return Give(1U, current, card == &a100);
}

int nvmlDeviceGetMaxMigDeviceCount(Card*, unsigned* count) { return Give(7U, count); }

int nvmlDeviceGetMigDeviceHandleByIndex(Card*, unsigned slot, Card** instance) {
  return slot == 0 || slot == 4 ? Give(&instances[slot / 4], instance) : kNotFound;
}

int nvmlDeviceGetClockInfo(Card*, int clock, unsigned* mhz) {
  while (Does("hangs later")) sleep(1000);
  return Give(clock == 2 ? 7500U : 1800U, mhz);
}

int nvmlDeviceGetTemperature(Card*, int, unsigned* celsius) { return Give(71U, celsius); }

int nvmlDeviceGetPowerUsage(Card* card, unsigned* milliwatts) {
  return Give(card == &a100 ? 250'000U : 160'000U, milliwatts, card->bus != 0);
}

// 30 J between any two readings.
int nvmlDeviceGetTotalEnergyConsumption(Card* card, unsigned long long* millijoules) {
  static unsigned long long total = 5'000'000;
  return Give(total += 30'000, millijoules, card == &geforce);
}

int nvmlDeviceGetCurrentClocksThrottleReasons(Card*, unsigned long long* bits) {
  return Give(Does("overheats") ? 0x24ULL : 0x1ULL, bits);
}

int nvmlDeviceGetUtilizationRates(Card* card, unsigned* percents) {
  percents[1] = 40;
  return Give(96U, percents, card == &geforce);
}

// The runner, under the pid that the host knows it by, and perhaps more than fit a first buffer.
int nvmlDeviceGetComputeRunningProcesses_v3(Card*, unsigned* count, unsigned* words) {
  const unsigned room = *count;
  *count = Does("is shared") ? 21 : Does("has a desktop") ? 2 : 1;
  if (room < *count) return kTooSmall;
  for (unsigned i = 0; i < *count; ++i) words[6 * i] = 90'000 + i;
  return kSuccess;
}

// A desktop's context, which is the second, does next to nothing.
int nvmlDeviceGetProcessUtilization(Card* card, unsigned* words, unsigned* count,
                                    unsigned long long) {
  if (card != &geforce) return kNotSupported;
  const unsigned room = *count;
  *count = Does("is shared") ? 21 : 2;
  if (room < *count) return kTooSmall;
  for (unsigned i = 0; i < *count; ++i) {
    words[8 * i] = 90'000 + i;
    words[8 * i + 4] = i == 0 || Does("is shared") ? 40 : 1;
  }
  return kSuccess;
}
}
