# Other engines, for the tests that run them. scripts/test installs it into .env/engines.
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.13
  - pytorch=2.14.1=cpu_mkl*
  - pip
  - pip:
      - transformers==5.27.1
      - onnxruntime==1.32.0
      - onnxscript
