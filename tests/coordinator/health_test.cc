#include <cmath>
#include <random>

#include "coordinator/health/checks.h"
#include "tests/support/scheduling_fixture.h"

namespace ridgeline {
namespace {

class HealthChecksTest : public ::testing::Test {
 protected:
  HealthChecksTest() {
    device_.set_kind("cpu");
    (*device_.mutable_facts())["allowed_cpus"] = "8";
    reading_.set_flops_per_second(100e9);
    reading_.set_bytes_per_second(20e9);
  }

  v1::HealthCheck Checked(const std::string& name) const {
    const auto checks = health::ChecksOf({reading_, device_, host_, peers_, past_, versions_});
    const auto found = std::ranges::find(checks, name, &v1::HealthCheck::check);
    return found != checks.end() ? *found : v1::HealthCheck();
  }
  std::string State(const std::string& name) const { return Checked(name).state(); }

  v1::HealthReading reading_;
  v1::Device device_;
  v1::Host host_;
  health::Usual peers_;
  health::Usual past_;
  health::Versions versions_;
};

TEST_F(HealthChecksTest, SpeedsGoByLikeDevicesOrTheirOwnPast) {
  EXPECT_EQ(State("compute") + State("bandwidth"), "unknownunknown");
  peers_ = {{110e9, 27e9}, 3};
  EXPECT_EQ(State("compute") + State("bandwidth"), "okwarn");
  past_ = {{135e9, 20e9}, 1};
  EXPECT_EQ(State("compute"), "warn");
  EXPECT_EQ(Checked("compute").basis(), "its own 1 earlier reading");
}

TEST_F(HealthChecksTest, OtherLoadWarnsUnlessItIsSeenToBeHarmless) {
  reading_.set_other_load("other load from make");
  EXPECT_EQ(State("compute"), "warn");
  EXPECT_THAT(Checked("compute").basis(), ::testing::HasSubstr("make"));
  past_ = {{100e9, 20e9}, 1};
  EXPECT_EQ(State("compute"), "ok");
}

TEST_F(HealthChecksTest, ChannelsCountOnlyForAWholeMachine) {
  reading_.set_is_whole(true);
  EXPECT_THAT(Checked("bandwidth").basis(), ::testing::HasSubstr("only root"));
  v1::MemoryModules& memory = *reading_.mutable_memory();
  memory.set_slots(4);
  memory.set_channels_in_use(2);
  memory.set_bytes_per_second(25.6e9);
  EXPECT_EQ(State("bandwidth"), "ok");
  memory.set_channels_in_use(1);
  EXPECT_EQ(State("bandwidth"), "warn");
  reading_.set_is_virtual(true);
  EXPECT_EQ(State("bandwidth"), "unknown");
}

TEST_F(HealthChecksTest, AWholeCardGoesByItsDatasheet) {
  device_.set_kind("discrete-gpu");
  device_.set_name("NVIDIA GeForce RTX 3060");
  EXPECT_EQ(State("compute") + State("bandwidth"), "warnwarn");
  reading_.set_flops_per_second(7e12);
  reading_.set_bytes_per_second(320e9);
  EXPECT_EQ(State("compute") + State("bandwidth"), "okok");
  (*device_.mutable_facts())["mig_parent"] = "GPU-a";
  EXPECT_EQ(State("bandwidth"), "unknown");
}

TEST_F(HealthChecksTest, SustainedNeedsASoak) {
  EXPECT_EQ(State("sustained"), "unknown");
  reading_.set_sustained_share(0.95);
  EXPECT_EQ(State("sustained"), "ok");
  reading_.set_sustained_share(0.7);
  EXPECT_EQ(State("sustained"), "warn");
}

TEST_F(HealthChecksTest, EachSettingOfACpuWarnsByItself) {
  EXPECT_EQ(State("cpu-settings"), "unknown");
  auto& facts = *host_.mutable_facts();
  facts["governor"] = "powersave";
  facts["energy_preference"] = "balance_performance";
  reading_.set_cpu_quota(8);
  reading_.set_numa_nodes_with_memory(1);
  EXPECT_EQ(State("cpu-settings"), "ok");
  for (const auto& [name, value] : {std::pair("energy_preference", ""),
                                    {"energy_preference", "power"},
                                    {"power_profile", "low-power"},
                                    {"power_source", "battery"}}) {
    const std::string before = std::exchange(facts[name], value);
    EXPECT_EQ(State("cpu-settings"), "warn") << name;
    facts[name] = before;
  }
  reading_.set_cpu_quota(0.5);
  reading_.set_numa_nodes(2);
  EXPECT_EQ(Checked("cpu-settings").measured(),
            "a quota of 0.5 cores on 8 CPUs, memory on one of 2 NUMA nodes");
}

TEST_F(HealthChecksTest, ACardsLinkAndLimits) {
  EXPECT_EQ(State("gpu-link"), "");
  device_.set_kind("discrete-gpu");
  EXPECT_EQ(State("gpu-link") + State("gpu-limits"), "unknownunknown");
  v1::PcieLink& link = *reading_.mutable_link();
  link.set_most_width(16);
  link.set_most_generation(4);
  for (const auto& [width, generation, state] :
       {std::tuple(16, 4, "ok"), {4, 4, "warn"}, {16, 1, "warn"}}) {
    link.set_width(width);
    link.set_generation(generation);
    EXPECT_EQ(State("gpu-link"), state);
  }
  reading_.set_default_power_limit_w(170);
  reading_.set_power_limit_w(170);
  EXPECT_EQ(State("gpu-limits"), "ok");
  reading_.set_gtt_share(0.1);
  EXPECT_THAT(Checked("gpu-limits").remedy(), ::testing::HasSubstr("ttm.pages_limit"));
  reading_.set_gtt_share(0.5);
  EXPECT_EQ(State("gpu-limits"), "ok");
  reading_.set_power_limit_w(120);
  EXPECT_EQ(State("gpu-limits"), "warn");
}

TEST_F(HealthChecksTest, AnEnginesBuildAndVersion) {
  v1::Engine& engine = *device_.add_engines();
  engine.set_name("llama");
  engine.set_version("1");
  versions_["llama"] = {{"1", 1}};
  EXPECT_EQ(State("engine-build") + State("versions"), "unknownunknown");
  engine.set_lacks("");
  versions_["llama"] = {{"1", 3}, {"2", 1}};
  EXPECT_EQ(State("engine-build") + State("versions"), "okok");
  engine.set_lacks("AVX2");
  engine.set_version("2");
  EXPECT_EQ(State("engine-build") + State("versions"), "warnwarn");
}

class FleetHealthTest : public SchedulingFixture {
 protected:
  // Runs a health sweep in which each agent reads that, and gives those that warn.
  std::set<std::string> WarnedAmong(const std::map<std::string, v1::HealthReading>& readings) {
    for (const auto& [name, reading] : readings) Connect(name);
    EXPECT_TRUE(Submit("workload: health").ok());
    for (const auto& [name, reading] : readings) {
      *extra_.mutable_health() = reading;
      EXPECT_TRUE(Report(Acquire(name), 0).ok());
    }
    EXPECT_EQ(Status().finished().at("ok"), readings.size());
    std::set<std::string> warned;
    const v1::ListAgentsResponse fleet = *coordinator_->Agents();
    for (const v1::AgentStatus& agent : fleet.agents()) {
      if (agent.health(0).state() == health::kWarn) warned.insert(agent.host().agent());
    }
    return warned;
  }

  static v1::HealthReading ReadingOf(double compute, double bandwidth, int threads = 4) {
    v1::HealthReading reading;
    reading.set_flops_per_second(200e9 * compute);
    reading.set_bytes_per_second(40e9 * bandwidth);
    reading.set_threads(threads);
    return reading;
  }
};

TEST_F(FleetHealthTest, FindsTheFiveSlowOfTwoHundred) {
  // More than `benchmarks/run health` measures on a shared machine.
  constexpr double kComputeNoise = 0.025;
  constexpr double kBandwidthNoise = 0.1;
  std::mt19937_64 random(1);
  const auto noise = [&](double deviation) {
    return std::exp(std::normal_distribution(0.0, deviation)(random));
  };
  std::map<std::string, v1::HealthReading> readings;
  std::set<std::string> slow;
  for (int i = 0; i < 200; ++i) {
    const double pace = i % 40 == 0 ? 0.75 : 1;
    readings[std::to_string(i)] =
        ReadingOf(pace * noise(kComputeNoise), pace * noise(kBandwidthNoise));
    readings[std::to_string(i)].set_is_virtual(true);
    if (pace < 1) slow.insert(std::to_string(i));
  }
  const std::set<std::string> warned = WarnedAmong(readings);
  EXPECT_THAT(warned, ::testing::IsSupersetOf(slow));
  EXPECT_LE(warned.size(), slow.size() + 1);
  EXPECT_THAT(Results("status"), ::testing::IsEmpty());
}

TEST_F(FleetHealthTest, ADeviceIsNotItsOwnPeer) {
  EXPECT_THAT(WarnedAmong({{"a", ReadingOf(1, 1)}, {"b", ReadingOf(0.5, 1)}}),
              ::testing::ElementsAre("b"));
  v1::ListAgentsRequest request;
  request.set_with_all_checks(true);
  const auto checks = coordinator_->Agents(request)->agents(0).health(0).checks();
  EXPECT_EQ(std::ranges::find(checks, "compute", &v1::HealthCheck::check)->expected(),
            "100 GFLOP/s");
}

TEST_F(FleetHealthTest, ASoaksWarningStandsUntilTheNextSoak) {
  v1::HealthReading soaked = ReadingOf(1, 1);
  soaked.set_sustained_share(0.6);
  EXPECT_THAT(WarnedAmong({{"a", soaked}}), ::testing::ElementsAre("a"));
  EXPECT_THAT(WarnedAmong({{"a", ReadingOf(1, 1)}}), ::testing::ElementsAre("a"));
  soaked.set_sustained_share(1);
  EXPECT_THAT(WarnedAmong({{"a", soaked}}), ::testing::IsEmpty());
}

TEST_F(FleetHealthTest, ComparesOnlyLikeWithLikeAndKeepsWarningOfALastingLoss) {
  EXPECT_THAT(WarnedAmong({{"a", ReadingOf(1, 1)}, {"b", ReadingOf(0.5, 0.5, 2)}}),
              ::testing::IsEmpty());
  for (int night = 0; night < 4; ++night)
    EXPECT_THAT(WarnedAmong({{"a", ReadingOf(1, 0.7)}, {"b", ReadingOf(0.5, 0.5, 2)}}),
                ::testing::ElementsAre("a"));
}

}  // namespace
}  // namespace ridgeline
