add_layer(runner/sdk USES measure SOURCES
  calibration.cc
  counters.cc
  engine.cc
  gate.cc
  late_gate.cc
  matmul_workload.cc
  model_workload.cc
  phases.cc
  process_meter.cc
  right_logits.cc
  rounds.cc
  runner.cc)
compile_by_folder(ridgeline_sdk)
