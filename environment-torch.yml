# What runner-torch needs besides environment.yml. The scripts add it to .env/build when it is needed.
channels:
  - conda-forge
  - nodefaults
dependencies:
  - libtorch=2.14.1=cpu_mkl*
