# Tarn, MinIO and Trino on one machine, to try them out. docs/install.md has the commands.
name: tarn

services:
  minio:
    image: minio/minio:RELEASE.2025-01-20T14-49-07Z
    # A folder on MinIO's one drive is a bucket.
    entrypoint: [sh, -c, mkdir -p /data/lake && exec minio server /data]
    environment:
      MINIO_ROOT_USER: lake
      MINIO_ROOT_PASSWORD: ${MINIO_PASSWORD:?set it to 8 characters or more}
      MINIO_UPDATE: "off"
    healthcheck:
      test: [CMD, mc, ready, local]
      interval: 2s
      retries: 30
    volumes: [minio:/data]

  tarn:
    build: ../..
    depends_on:
      minio: {condition: service_healthy}
    environment:
      TARN_ADMIN_KEY: ${TARN_KEY:?set it to 16 characters or more}
      TYPE: S3
      DESTINATION_BUCKET: s3://lake/warehouse
      AWS_ENDPOINT: http://minio:9000
      AWS_REGION: us-east-1
      AWS_ACCESS_KEY_ID: lake
      AWS_SECRET_ACCESS_KEY: ${MINIO_PASSWORD}
    ports: ["127.0.0.1:8181:8181"]
    volumes: [tarn:/data]
    restart: on-failure
    stop_grace_period: 45s

  trino:
    image: trinodb/trino:483
    depends_on: [tarn]
    configs:
      - {source: catalog, target: /etc/trino/catalog/tarn.properties}
    ports: ["127.0.0.1:8080:8080"]

configs:
  catalog:
    content: |
      connector.name=iceberg
      iceberg.catalog.type=rest
      iceberg.rest-catalog.uri=http://tarn:8181
      iceberg.rest-catalog.warehouse=default
      iceberg.rest-catalog.security=OAUTH2
      iceberg.rest-catalog.oauth2.token=${TARN_KEY}
      iceberg.register-table-procedure.enabled=true
      parquet.writer.delta-length-byte-array-encoding-enabled=false
      fs.native-s3.enabled=true
      s3.endpoint=http://minio:9000
      s3.path-style-access=true
      s3.region=us-east-1
      s3.aws-access-key=lake
      s3.aws-secret-key=${MINIO_PASSWORD}

volumes:
  minio:
  tarn:
