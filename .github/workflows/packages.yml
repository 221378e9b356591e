name: Packages

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

jobs:
  build:
    runs-on: ubuntu-24.04
    strategy:
      matrix:
        name: [ridgeline, ridgeline-torch, ridgeline-cuda]
    env:
      NAME: ${{ matrix.name }}
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - name: Make room for CUDA
        if: matrix.name == 'ridgeline-cuda'
        run: sudo rm -rf /usr/local/lib/android /usr/share/dotnet
      - run: scripts/package archive "$NAME"
      - run: scripts/package conda "$NAME"
      - if: matrix.name == 'ridgeline'
        run: scripts/package wheel
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.name }}
          if-no-files-found: error
          path: |
            build/packages/*.tar.gz
            build/packages/*.whl
            build/packages/conda/linux-64/*.conda

  release:
    needs: build
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v4
      - name: Attach to a draft release all that is within its limit of 2 GiB a file
        env:
          GH_TOKEN: ${{ github.token }}
        run: |
          find . -type f -size -2047M -exec \
            gh release create "$GITHUB_REF_NAME" --repo "$GITHUB_REPOSITORY" --draft {} +
