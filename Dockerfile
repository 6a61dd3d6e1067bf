FROM golang:1.26 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
ARG VERSION
RUN CGO_ENABLED=0 go build -ldflags="-s -w -X tarn/server/internal/version.release=$VERSION" -o out/tarn . && mkdir out/empty

FROM scratch
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/ca-certificates.crt
COPY --from=build /usr/share/zoneinfo /usr/share/zoneinfo
COPY --from=build /src/out/tarn /usr/local/bin/tarn
# A new volume takes its folder's owner.
COPY --from=build --chown=65532:65532 /src/out/empty /data
COPY --from=build --chown=65532:65532 /src/out/empty /tmp
USER 65532:65532
ENV TARN_DATA_DIR=/data TARN_LISTEN=0.0.0.0:8181
VOLUME /data
EXPOSE 8181
ENTRYPOINT ["/usr/local/bin/tarn"]
CMD ["serve"]
