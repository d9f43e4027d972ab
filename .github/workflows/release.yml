# A tag such as v0.1.0 publishes the image and the chart to the repository's packages, and the programs to its release.
name: release
on:
  push:
    tags: ["v[0-9]+.[0-9]+.[0-9]+*"]
permissions:
  contents: read
defaults:
  run:
    shell: bash
jobs:
  version:
    runs-on: ubuntu-latest
    outputs:
      version: ${{ steps.names.outputs.version }}
      image: ${{ steps.names.outputs.image }}
    steps:
      - uses: actions/checkout@v4
      - name: The tag, the crates and the chart must agree
        id: names
        run: |
          version=${GITHUB_REF_NAME#v}
          grep -Fx "version = \"$version\"" Cargo.toml
          grep -Fx "version: $version" helm/notahuman/Chart.yaml
          grep -Fx "appVersion: $version" helm/notahuman/Chart.yaml
          printf '%s\n' "version=$version" "image=ghcr.io/${GITHUB_REPOSITORY,,}" >>"$GITHUB_OUTPUT"

  linux:
    needs: version
    strategy:
      matrix:
        include:
          - {runner: ubuntu-24.04, arch: amd64}
          - {runner: ubuntu-24.04-arm, arch: arm64}
    runs-on: ${{ matrix.runner }}
    permissions:
      contents: read
      packages: write
    env:
      IMAGE: ${{ needs.version.outputs.image }}:${{ needs.version.outputs.version }}-${{ matrix.arch }}
      ARCHIVE: notahuman-${{ needs.version.outputs.version }}-linux-${{ matrix.arch }}.tar.gz
    steps:
      - uses: actions/checkout@v4
      - run: docker build --provenance=false --label "org.opencontainers.image.source=$GITHUB_SERVER_URL/$GITHUB_REPOSITORY" --tag "$IMAGE" .
      - name: The image must run, and be under 60 MB
        run: |
          docker run --name built "$IMAGE" --version
          test "$(docker export built | wc -c)" -lt 60000000
      - name: Take both programs from the same build
        run: |
          docker build --target with-agent --tag with-agent .
          docker cp "$(docker create with-agent)":/usr/local/bin programs
          cp LICENSE programs
          tar -czf "$ARCHIVE" -C programs LICENSE notahuman notahuman-server
      - run: docker login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<<"$TOKEN" && docker push "$IMAGE"
        env:
          TOKEN: ${{ github.token }}
      - uses: actions/upload-artifact@v4
        with:
          name: linux-${{ matrix.arch }}
          path: ${{ env.ARCHIVE }}

  macos:
    needs: version
    runs-on: macos-latest
    env:
      ARCHIVE: notahuman-${{ needs.version.outputs.version }}-macos-arm64.tar.gz
    steps:
      - uses: actions/checkout@v4
      - run: |
          rustup toolchain install 1.100 --profile minimal
          cargo +1.100 build --profile dist --locked --package notahuman-server --package notahuman
          tar -czf "$ARCHIVE" LICENSE -C target/dist notahuman notahuman-server
      - uses: actions/upload-artifact@v4
        with:
          name: macos-arm64
          path: ${{ env.ARCHIVE }}

  publish:
    needs: [version, linux, macos]
    runs-on: ubuntu-latest
    permissions:
      contents: write
      packages: write
    env:
      IMAGE: ${{ needs.version.outputs.image }}
      VERSION: ${{ needs.version.outputs.version }}
      GH_TOKEN: ${{ github.token }}
    steps:
      - uses: actions/checkout@v4
      - uses: actions/download-artifact@v4
        with:
          path: dist
          merge-multiple: true
      - name: One tag for both architectures
        run: |
          docker login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<<"$GH_TOKEN"
          docker buildx imagetools create --tag "$IMAGE:$VERSION" "$IMAGE:$VERSION-amd64" "$IMAGE:$VERSION-arm64"
      - name: The chart, which defaults to that image
        run: |
          sed -i "s|^  repository: notahuman$|  repository: $IMAGE|" helm/notahuman/values.yaml
          helm package helm/notahuman --destination dist
          helm registry login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<<"$GH_TOKEN"
          helm push "dist/notahuman-$VERSION.tgz" "oci://$IMAGE/charts"
      - name: The release
        working-directory: dist
        run: |
          sha256sum -- *.tar.gz *.tgz >SHA256SUMS
          gh release create "$GITHUB_REF_NAME" --verify-tag --generate-notes -- *
