# This has never been built: see docs/install.md. Its context is the repository's root.
FROM rust:1.95-bookworm AS build
WORKDIR /source
COPY . .
RUN cargo build --locked --release --bin threadbound

FROM debian:bookworm-slim
RUN apt-get update \
 && apt-get install -y --no-install-recommends bubblewrap ca-certificates git tini \
 && rm -r /var/lib/apt/lists \
 && useradd --create-home agent \
 && install -d -o agent -g agent /work
COPY --from=build /source/target/release/threadbound /usr/local/bin/
USER agent
WORKDIR /work
# Keepers are detached, so an init process must reap them.
ENTRYPOINT ["tini", "--", "threadbound"]
CMD ["serve"]
