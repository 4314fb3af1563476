FROM --platform=$BUILDPLATFORM golang:1.26 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
ARG TARGETOS TARGETARCH
RUN CGO_ENABLED=0 GOOS=$TARGETOS GOARCH=$TARGETARCH go build -trimpath -ldflags='-s -w' -o /out/usr/local/bin/tracker ./cmd/tracker
# SQLite needs /tmp for large sorts, and a new volume takes its owner from /data.
RUN install -d -m 1777 /out/tmp && install -d -m 700 -o 65532 -g 65532 /out/data

FROM scratch
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /out/ /
USER 65532:65532
ENV PATH=/usr/local/bin TRACKER_DATA=/data TRACKER_LISTEN=0.0.0.0:8080
VOLUME /data
# The wire tap listens on 5673 once TRACKER_TAP=0.0.0.0:5673 is set.
EXPOSE 8080 5673
HEALTHCHECK --interval=15s --timeout=5s --start-period=30s CMD ["tracker", "health"]
ENTRYPOINT ["tracker"]
CMD ["serve"]
