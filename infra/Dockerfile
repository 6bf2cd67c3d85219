# A connector, to run as a sidecar of an app that has no public URL. docs/connectors.md shows how.
# Build it in an unpacked bundle, which has the binary beside this file:
#
#   docker build --tag tidegate-connect .
#
# The binary has its own root certificates, so the image needs no packages.
FROM debian:12-slim
COPY tidegate /usr/local/bin/tidegate
USER 65534:65534
# In this form the connector gets SIGTERM itself, and drains.
ENTRYPOINT ["tidegate", "connect"]
