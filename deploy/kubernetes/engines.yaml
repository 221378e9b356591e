# The engines that every agent offers beside its own, such as:
#   vllm: {kind: openai, url: "http://vllm:8000/v1", device_name: L4, model: llama-3.1-8b}
# A program that is named here must be in the image.
