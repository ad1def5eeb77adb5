# Builds every package of a release, tries each wheel, and keeps them as the artifact `untaken`. It publishes nothing.
name: release

on:
  push:
    tags: ["v[0-9]*"]
  workflow_dispatch:

permissions: {}

defaults:
  run:
    shell: bash

jobs:
  sdks:
    runs-on: ubuntu-24.04
    timeout-minutes: 15
    permissions:
      contents: read
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.12"
      - uses: actions/setup-node@v5
        with:
          node-version: 22
          package-manager-cache: false

      - run: pip wheel --no-deps --wheel-dir dist ./sdk/python
      - run: npm ci --ignore-scripts && npm pack --pack-destination ../../dist
        working-directory: sdk/typescript

      - name: Check that the versions agree
        run: |
          version=$(python -c 'import tomllib; print(tomllib.load(open("Cargo.toml", "rb"))["workspace"]["package"]["version"])')
          if [ "$GITHUB_REF_TYPE" = tag ] && [ "$GITHUB_REF_NAME" != "v$version" ]; then
            echo "::error::The tag is $GITHUB_REF_NAME, and Cargo.toml says $version"
            exit 1
          fi
          ls "dist/untaken_sdk-$version-py3-none-any.whl" "dist/untaken-$version.tgz"
          grep -F "untaken-sdk==$version\"" pyproject.toml

      - uses: actions/upload-artifact@v4
        with:
          name: part-sdks
          path: dist
          if-no-files-found: error

  binary:
    needs: sdks
    strategy:
      fail-fast: false
      matrix:
        # Each is built on its own kind of machine, so that it can be run there.
        include:
          - { runner: ubuntu-24.04, target: x86_64-unknown-linux-gnu }
          - { runner: ubuntu-24.04-arm, target: aarch64-unknown-linux-gnu }
          - { runner: macos-15-intel, target: x86_64-apple-darwin }
          - { runner: macos-15, target: aarch64-apple-darwin }
          - { runner: windows-2025, target: x86_64-pc-windows-msvc }
    name: ${{ matrix.target }}
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 90
    permissions:
      contents: read
    steps:
      # The binary embeds text files, which must be the same bytes on every system.
      - run: git config --global core.autocrlf false
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.12"
      - uses: actions/download-artifact@v5
        with:
          name: part-sdks
          path: sdks
      # Made here, or the manylinux container would make it for root alone.
      - run: mkdir dist

      # It takes the version of Rust from rust-toolchain.toml.
      - uses: PyO3/maturin-action@v1
        with:
          maturin-version: v1.17.0
          target: ${{ matrix.target }}
          manylinux: "2_28"
          args: --release --out dist

      - name: Install the wheel and run the demo
        run: |
          pip install dist/*.whl sdks/*.whl
          cd "$RUNNER_TEMP"
          untaken demo --no-serve
          python -c 'from untaken import workflow'

      - name: Make the archive
        env:
          TARGET: ${{ matrix.target }}
        run: |
          name=$(untaken --version | tr ' ' -)-$TARGET
          mkdir -p "$name/completions"
          python -m zipfile --extract dist/*.whl wheel
          install -m 755 wheel/*.data/scripts/untaken* "$name"
          cp LICENSE README.md "$name"
          untaken completions bash > "$name/completions/untaken.bash"
          untaken completions zsh > "$name/completions/_untaken"
          untaken completions fish > "$name/completions/untaken.fish"
          untaken completions powershell > "$name/completions/_untaken.ps1"
          "$name/untaken" --version
          if [ "$RUNNER_OS" = Windows ]; then
            python -m zipfile --create "dist/$name.zip" "$name"
          else
            tar -czf "dist/$name.tar.gz" "$name"
          fi

      - uses: actions/upload-artifact@v4
        with:
          name: part-${{ matrix.target }}
          path: dist
          if-no-files-found: error

  checksums:
    needs: binary
    runs-on: ubuntu-24.04
    timeout-minutes: 10
    steps:
      - uses: actions/download-artifact@v5
        with:
          pattern: part-*
          merge-multiple: true
          path: dist
      - run: sha256sum untaken* | tee SHA256SUMS
        working-directory: dist
      - uses: actions/upload-artifact@v4
        with:
          name: untaken
          path: dist
          if-no-files-found: error
