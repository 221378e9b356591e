#include "common/conversions.h"

namespace ridgeline {

v1::Shape ToProto(const Shape& shape) {
  v1::Shape proto;
  proto.set_layers(shape.layers);
  proto.set_width(shape.width);
  proto.set_heads(shape.heads);
  proto.set_head_width(shape.head_width);
  proto.set_mlp_width(shape.mlp_width);
  proto.set_vocab(shape.vocab);
  proto.set_context(shape.context);
  return proto;
}

Shape FromProto(const v1::Shape& shape) {
  return {shape.layers(),    shape.width(), shape.heads(),  shape.head_width(),
          shape.mlp_width(), shape.vocab(), shape.context()};
}

v1::Work ToProto(const Case& c) {
  v1::Work proto;
  proto.set_phase(Name(c.phase));
  proto.set_sequence_length(c.sequence_length);
  proto.set_batch_size(c.batch_size);
  proto.set_new_tokens(c.new_tokens);
  return proto;
}

Case FromProto(const v1::Work& work) {
  return {ParsePhase(work.phase()), work.sequence_length(), work.batch_size(), work.new_tokens()};
}

v1::Sample ToProto(const Sample& sample) {
  v1::Sample proto;
  proto.set_round(sample.round);
  proto.set_unix_ns(sample.unix_ns);
  proto.set_latency_s(sample.latency_s);
  return proto;
}

Sample FromProto(const v1::Sample& sample) {
  return {sample.round(), sample.unix_ns(), sample.latency_s()};
}

Sampling SamplingOf(const v1::Method& method) {
  Sampling sampling{method.target_error(), method.max_seconds(), method.min_runs(),
                    method.cooldown_seconds()};
  if (method.has_warmup()) sampling.warmup = method.warmup();
  if (method.has_runs()) sampling.runs = method.runs();
  return sampling;
}

}  // namespace ridgeline
