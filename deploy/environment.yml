# What makes the packages and checks the manifests. The scripts install it into .env/deploy.
channels:
  - conda-forge
  - nodefaults
dependencies:
  - rattler-build=0.63
  - patchelf
  - wheel
  - kubernetes-server=1.34
  - kubernetes-client=1.34
  - etcd
