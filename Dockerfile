# `make image` lays out the files under target/image/<architecture>/, and then builds this.
FROM scratch
ARG TARGETARCH
COPY target/image/${TARGETARCH}/ /
LABEL org.opencontainers.image.title="Mooring" \
      org.opencontainers.image.description="A replacement for Rancher Fleet's agent" \
      org.opencontainers.image.licenses="Apache-2.0"
ENV PATH=/usr/local/bin
USER 1000:1000
ENTRYPOINT ["mooring"]
