# The peers that Ridgeline is timed against. They live apart from the build's environment, in
# .env/peers, so that neither side's libraries can change the other's.
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.13
  - pytorch=2.14.1=cpu_mkl*
  - gxx=15 # For torch.compile.
  - pip
  - pip:
      - transformers==5.27.1
      - onnxruntime==1.32.0
      - onnx
      - onnxscript
      - openvino==2026.5.1
      - gguf==0.19.0
      - nncf==3.4.0
      - guidellm==0.8.1
      - llama-optimus==0.1.9
      - psutil
