package server_test

import (
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"tarn/spec"
)

func TestImportFindsHadoopTablesInAFolder(t *testing.T) {
	m := startMove(t)
	// plant gives the table's current metadata another name in its folder.
	plant := func(namespace, table, name string, pack func(string) []byte) {
		loaded := m.old.Get("/v1/namespaces/" + namespace + "/tables/" + table).Want(200)
		plantFile(t, loaded.Get("metadata.location").String()+"/metadata/"+name, pack(loaded.Get("metadata").Raw))
	}
	plain := func(text string) []byte { return []byte(text) }
	hint := func(table, text string) {
		plant("db", table, "version-hint.text", func(string) []byte { return []byte(text) })
	}
	for _, table := range []string{"lagging", "packed", "early", "hintless", "named", "ahead", "blank", "catalogued"} {
		addIDs(m.old, "db."+table, 1)
	}
	plant("db", "lagging", "v9.metadata.json", plain)
	hint("lagging", "9\n")
	addIDs(m.old, "db.lagging", 2)
	plant("db", "lagging", "v10.metadata.json", plain)
	plant("db", "packed", "v1.gz.metadata.json", inGzip)
	hint("packed", "1")
	plant("db", "early", "v1.metadata.json.gz", inGzip)
	hint("early", "")
	plant("db", "hintless", "v3.metadata.json", plain)
	plant("db", "named", "00001-abc.metadata.json", plain)
	hint("named", "00001-abc")
	plant("db", "ahead", "v1.metadata.json", plain)
	hint("ahead", "2")
	hint("blank", "../../nothing")
	plantFile(t, warehouseURL(m.old, "db/packed/backup/metadata/version-hint.text"), []byte("1"))
	plantFile(t, warehouseURL(m.old, "db/notes/readme.txt"), nil)
	addIDs(m.old, "spark.db.t", 5)
	plant("spark%1Fdb", "t", "v1.metadata.json", plain)
	before := m.sourceFiles()

	m.request = spec.ImportRequest{Source: warehouseURL(m.old, "")}
	m.again().want(map[string]string{
		"db.lagging": "imported", "db.packed": "imported", "db.early": "imported", "db.hintless": "imported", "db.named": "imported", "spark.t": "imported",
		"db.ahead": "422 v2.metadata.json is missing", "db.blank": "422 names no metadata file",
		"db.catalogued": "422 only its catalog knows", "db.packed.backup": "422 inside the folder of another table",
	})
	require.Equal(t, before, m.sourceFiles())
	require.Equal(t, []string{"1 2", "1", "5"}, []string{idsIn(m.Server, "db.lagging"), idsIn(m.Server, "db.packed"), idsIn(m.Server, "spark.t")})

	// A table is the same one, whichever folder around it is the source.
	addIDs(m.old, "db.packed", 2)
	plant("db", "packed", "v2.gz.metadata.json", inGzip)
	require.NoError(t, os.RemoveAll(localPath(warehouseURL(m.old, "db/packed/backup"))))
	m.request.Source = localPath(warehouseURL(m.old, "db/packed")) + "/"
	m.again().want(map[string]string{"db.packed": "refreshed"})
	m.request.Source, m.request.TableFilter.Includes = warehouseURL(m.old, "db"), []string{"packed"}
	m.again().want(map[string]string{"db.packed": "unchanged"})

	addIDs(m.old, "a.b.t", 1)
	deep := m.old.Get("/v1/namespaces/a%1Fb/tables/t").Get("metadata")
	plantFile(t, warehouseURL(m.old, "x/y/z/t/metadata/v1.metadata.json"), []byte(strings.ReplaceAll(deep.Raw, `"location":"`+deep.Get("location").Str, `"location":"`+warehouseURL(m.old, "x/y/z/t"))))
	// A copy's paths lead to the original.
	plantFile(t, warehouseURL(m.old, "x/y/z/copy/metadata/v1.metadata.json"), []byte(deep.Raw))
	m.request = spec.ImportRequest{Source: warehouseURL(m.old, "x")}
	m.again().want(map[string]string{"y.z.t": "imported", "y.z.copy": "422 as a copy's would"})
	m.request.Source = warehouseURL(m.old, "x/y/z/t")
	require.Equal(t, "y.z.t", m.again().want(map[string]string{"z.t": "unchanged"}).byName["z.t"].RenamedTo.String())

	// Another table in its place may have reached the same version.
	loaded := m.old.Get(dbTables + "/packed")
	plant("db", "packed", "v2.gz.metadata.json", func(text string) []byte {
		return inGzip(strings.Replace(text, loaded.Get("metadata.table-uuid").Str, "11111111-2222-3333-4444-555555555555", 1))
	})
	m.request.Source = warehouseURL(m.old, "db/packed")
	m.again().want(map[string]string{"db.packed": "409 another table under this name"})

	// The lakehouse's own tables are no news.
	addIDs(m.Server, "db.own", 1)
	m.request = spec.ImportRequest{Source: warehouseURL(m.Server, "")}
	m.again().want(map[string]string{})
}
