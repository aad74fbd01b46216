# A tag such as v1.2.3 drafts a release with the command, a wheel for each platform, and the source distribution.
name: Release

on:
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

jobs:
  build:
    strategy:
      fail-fast: false
      matrix:
        include:
          - { runner: ubuntu-22.04, platform: linux-x86_64 }
          - { runner: ubuntu-22.04-arm, platform: linux-aarch64 }
          - { runner: macos-15, platform: macos-arm64 }
          - { runner: windows-2025, platform: windows-x86_64, suffix: .exe }
    runs-on: ${{ matrix.runner }}
    defaults:
      run:
        shell: bash
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - name: Build and try the command
        env:
          NAME: leukos-${{ matrix.platform }}
          COMMAND: leukos${{ matrix.suffix }}
        run: |
          rustup toolchain install stable --profile minimal
          cargo +stable build --release --locked --package leukos-cli
          mkdir dist "$NAME"
          cp "target/release/$COMMAND" README.md LICENSE-* docs/model-card.md "$NAME"
          "$NAME/$COMMAND" demo -o "$RUNNER_TEMP/demo"
          python -m tarfile --create "dist/$NAME.tar.gz" "$NAME"
      - uses: PyO3/maturin-action@v1
        with:
          args: --release --locked --out dist --target-dir target-wheel
          manylinux: "2_28"
          rust-toolchain: stable
      - name: Try the wheel
        run: |
          python -m pip install dist/*.whl
          python -m leukos demo -o "$RUNNER_TEMP/wheel-demo"
      - if: matrix.platform == 'linux-x86_64'
        run: pipx run maturin sdist --out dist
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.platform }}
          path: dist

  draft:
    if: github.ref_type == 'tag'
    needs: build
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v5
        with:
          path: dist
          merge-multiple: true
      - env:
          GH_TOKEN: ${{ github.token }}
        run: |
          (cd dist && sha256sum -- * > ../SHA256SUMS)
          gh release create "$GITHUB_REF_NAME" dist/* SHA256SUMS --repo "$GITHUB_REPOSITORY" --draft --verify-tag
