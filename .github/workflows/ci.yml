name: CI

on:
  pull_request:
  push:
    branches: [main]
    tags: ["v*"]

permissions:
  contents: read

env:
  RUSTUP_TOOLCHAIN: "1.95"

jobs:
  test:
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-latest, macos-latest]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v5
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal
      - name: Install the GNU tools that the tests' commands use
        if: runner.os == 'macOS'
        run: |
          brew install coreutils gnu-sed util-linux
          opt=$(brew --prefix)/opt
          echo "PAR5_TEST_TOOLS=$opt/coreutils/libexec/gnubin:$opt/gnu-sed/libexec/gnubin:$opt/util-linux/bin" >>"$GITHUB_ENV"
      - run: cargo test --locked

  publish:
    if: github.ref_type == 'tag'
    needs: test
    runs-on: ubuntu-latest
    timeout-minutes: 90
    environment: release
    permissions:
      contents: write
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.13"
      - name: Install the tools
        run: |
          rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal
          rustup target add {x86_64,aarch64}-{unknown-linux-musl,apple-darwin}
          pip install --requirement release/requirements.txt
      - name: Check the tag and the owner's name
        run: |
          [ "v$(cargo pkgid | sed 's/.*[#@]//')" = "$GITHUB_REF_NAME" ] || { echo "Cargo.toml has another version"; exit 1; }
          if grep OWNER server.json README.md; then echo "replace OWNER, as CONTRIBUTING.md says"; exit 1; fi
      - run: release/build.py
      - run: tests/packages/run
      - name: Publish the archives
        env:
          GH_TOKEN: ${{ github.token }}
        run: gh release create "$GITHUB_REF_NAME" --notes-file CHANGELOG.md target/dist/*.tar.gz target/dist/SHA256SUMS
      - name: Publish the npm packages, the launcher last
        env:
          NPM_TOKEN: ${{ secrets.NPM_TOKEN }}
        run: |
          registry=$(npm config get registry)
          npm config set "${registry#https:}:_authToken" "$NPM_TOKEN"
          for package in ./target/dist/par5-mcp-{linux,darwin}-*.tgz "./target/dist/par5-mcp-${GITHUB_REF_NAME#v}.tgz"; do
            npm publish "$package"
          done
      - name: Publish the wheels
        env:
          TWINE_PASSWORD: ${{ secrets.PYPI_TOKEN }}
        run: pipx run twine upload --username __token__ target/dist/*.whl
      - name: Publish the crate
        env:
          CARGO_REGISTRY_TOKEN: ${{ secrets.CARGO_REGISTRY_TOKEN }}
        run: cargo publish --locked
