# What runs the tests, and the linters. scripts/test and scripts/lint install it into .env/tools.
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.11
  - pytest
  - jsonschema
  - pyyaml
  - matplotlib-base
  - pandas
  - grpcurl
  - actionlint
  - clang-tools=22.1.0
  - clang-22=22.1.0 # The built-in headers that clang-tidy needs.
  - buf=1.66
  - shellcheck=0.11
  - ruff=0.16
  - mypy=2.3
