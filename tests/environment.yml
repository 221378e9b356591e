# Other engines, for the tests that run them. scripts/test installs it into .env/engines.
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.13
  - pytorch=2.14.1=cpu_mkl*
  - ollama=0.24.0=cpu*
  - pip
  - pip:
      - transformers==5.27.1
      - accelerate # These four are for `transformers serve`.
      - fastapi
      - openai
      - uvicorn
      - onnxruntime==1.32.0
      - onnxscript
