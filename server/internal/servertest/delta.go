package servertest

import "fmt"

// DeltaCommit returns, by name, the files with which a version of a Delta table adds one Parquet
// file. That must hold one row of one column, the long "id".
func DeltaCommit(version int, parquet []byte) map[string][]byte {
	const schema = `{"type":"struct","fields":[{"name":"id","type":"long","nullable":true,"metadata":{}}]}`
	var log []byte
	if version == 0 {
		log = fmt.Appendf(log, `{"protocol":{"minReaderVersion":1,"minWriterVersion":2}}
{"metaData":{"id":"one","format":{"provider":"parquet"},"partitionColumns":[],"configuration":{},"schemaString":%q}}
`, schema)
	}
	log = fmt.Appendf(log, `{"add":{"path":"%d.parquet","size":%d,"partitionValues":{},"modificationTime":1,"dataChange":true}}`+"\n", version, len(parquet))
	return map[string][]byte{fmt.Sprintf("%d.parquet", version): parquet, fmt.Sprintf("_delta_log/%020d.json", version): log}
}
