#pragma once

#include <string>
#include <vector>

#include "measure/protocol.h"
#include "ridgeline/v1/agent.pb.h"

namespace ridgeline {

// An agent with one device, whose id is the agent's name.
inline v1::RegisterRequest Registration(const std::string& name, const std::string& kind = "cpu") {
  v1::RegisterRequest request;
  request.mutable_agent()->set_name(name);
  request.mutable_agent()->set_instance_id(name + "-1");
  request.mutable_agent()->set_run_id("first");
  request.mutable_agent()->set_protocol_version(kProtocolVersion);
  request.mutable_host()->set_agent(name);
  (*request.mutable_host()->mutable_labels())["rack"] = name;
  v1::Device& device = *request.add_devices();
  device.set_device_id(name);
  device.set_name("Acme " + kind);
  device.set_kind(kind);
  device.set_usable_cores(kind == "cpu" ? 4 : 0);
  return request;
}

template <typename Request>
Request RequestFrom(const v1::AgentIdentity& agent) {
  Request request;
  *request.mutable_agent() = agent;
  return request;
}

// Of all its sides.
inline std::vector<v1::Attempt> AttemptsOf(const v1::Lease& lease) {
  std::vector<v1::Attempt> attempts;
  for (const v1::Side& side : lease.sides())
    attempts.insert(attempts.end(), side.attempts().begin(), side.attempts().end());
  return attempts;
}

inline int CasesOf(const v1::Lease& lease) { return static_cast<int>(AttemptsOf(lease).size()); }

// A good result from that agent.
inline v1::ReportResultRequest ReportFor(const v1::Lease& lease, int index, const std::string& key,
                                         double latency_s) {
  const v1::RegisterRequest agent = Registration(lease.device_id());
  v1::ReportResultRequest request;
  request.set_attempt_token(AttemptsOf(lease).at(index).token());
  request.set_idempotency_key(key);
  *request.mutable_device() = agent.devices(0);
  *request.mutable_host() = agent.host();
  request.mutable_result()->set_status("ok");
  request.mutable_result()->set_elapsed_seconds(30);
  request.mutable_result()->add_samples()->set_latency_s(latency_s);
  return request;
}

inline void MakeCrashed(v1::Result& result) {
  result.set_status("failed");
  result.set_error("the runner was killed by SIGSEGV");
  result.set_crashed(true);
}

}  // namespace ridgeline
