ARG BUILDER=docker.io/library/rust:1.100-bookworm
# It needs nothing: the libraries and the certificates come from the builder.
ARG RUNTIME=scratch

FROM ${RUNTIME} AS base
ENV PATH=/usr/local/bin
USER 65532:65532
EXPOSE 8080
ENV NOTAHUMAN_LISTEN=0.0.0.0:8080
ENTRYPOINT ["/usr/local/bin/notahuman-server"]
CMD ["serve", "all"]

# For scripts/image, whose context is a root folder with programs that are compiled already.
FROM base AS prebuilt
COPY . /

FROM ${BUILDER} AS compiled
WORKDIR /src
COPY . .
# With `release`, it compiles in a fraction of the time, and runs slower.
ARG PROFILE=dist
RUN --mount=type=cache,target=/usr/local/cargo/registry --mount=type=cache,target=/src/target \
    if [ "$PROFILE" = dist ]; then scripts/dist notahuman; \
    else cargo build --release --locked --package notahuman-server --package notahuman; fi \
    && scripts/image-root /server "target/$PROFILE/notahuman-server" \
    && scripts/image-root /both "target/$PROFILE/notahuman-server" "target/$PROFILE/notahuman"

FROM base AS with-agent
COPY --from=compiled /both/ /

FROM base
COPY --from=compiled /server/ /
