# Any flag of `tarn serve --help` is a key here. See /usr/share/doc/tarn/docs/configuration.md.
# Every user can read this file: keep secrets in tarn.env, and write ${NAME} for them.
data-dir: /var/lib/tarn
listen: 127.0.0.1:8181

# Without the lines below, tables live in /var/lib/tarn/warehouse. Choose before the first table: tables do not move.
#lakehouses:
#  - name: default
#    type: S3
#    destination-bucket: s3://lake/warehouse
#    aws-region: eu-west-1
#    aws-access-key-id: ${AWS_ACCESS_KEY_ID}
#    aws-secret-access-key: ${AWS_SECRET_ACCESS_KEY}
