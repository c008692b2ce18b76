# Untested: this image has never been built or run.
FROM rust:1-bookworm AS build
WORKDIR /source
COPY . .
RUN cargo build --locked --release --workspace

FROM debian:bookworm-slim
RUN apt-get update && apt-get install --yes --no-install-recommends ca-certificates && rm -rf /var/lib/apt/lists/* \
    && useradd --system --create-home --home-dir /var/lib/owlake owlake
COPY --from=build /source/target/release/owlake /usr/local/bin/
USER owlake
ENV OWLAKE_HOME=/var/lib/owlake
VOLUME /var/lib/owlake
EXPOSE 8484 5439
ENTRYPOINT ["owlake"]
CMD ["serve", "--listen", "0.0.0.0:8484", "--config", "/etc/owlake.toml"]
