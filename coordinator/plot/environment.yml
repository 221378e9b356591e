# What `coordinator plot` draws with. scripts/coordinator installs it into .env/plot.
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.11
  - matplotlib-base>=3.7
