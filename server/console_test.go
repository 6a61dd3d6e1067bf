package server_test

import (
	"fmt"
	"html"
	"io"
	"net/http"
	"net/http/cookiejar"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"tarn/server/internal/servertest"
	"tarn/spec"
)

// browser keeps cookies, and follows no redirect.
type browser struct {
	t      *testing.T
	root   string
	client *http.Client
}

type webPage struct {
	*http.Response
	text string
}

func newBrowser(t *testing.T, serverURL string) *browser {
	jar, err := cookiejar.New(nil)
	require.NoError(t, err)
	client := &http.Client{Jar: jar, Transport: &http.Transport{}, CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}
	t.Cleanup(client.CloseIdleConnections)
	return &browser{t, serverURL + "/console/", client}
}

func signedIn(t *testing.T, serverURL, key string) *browser {
	t.Helper()
	b := newBrowser(t, serverURL)
	b.post("sign-in", "key="+url.QueryEscape(key), http.StatusSeeOther)
	return b
}

func (b *browser) do(method, page, body string, status int, headers ...string) webPage {
	b.t.Helper()
	req, err := http.NewRequestWithContext(b.t.Context(), method, b.root+strings.TrimPrefix(page, "./"), strings.NewReader(body))
	require.NoError(b.t, err)
	req.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	for pair := range slices.Chunk(headers, 2) {
		req.Header.Set(pair[0], pair[1])
	}
	reply, err := b.client.Do(req)
	require.NoError(b.t, err)
	defer reply.Body.Close()
	text, err := io.ReadAll(reply.Body)
	require.NoError(b.t, err)
	require.Equal(b.t, status, reply.StatusCode, "%s %s answered %s", method, page, text)
	return webPage{reply, string(text)}
}

func (b *browser) get(page string) webPage {
	b.t.Helper()
	return b.do(http.MethodGet, page, "", http.StatusOK)
}

func (b *browser) post(page, form string, status int, headers ...string) webPage {
	b.t.Helper()
	return b.do(http.MethodPost, page, form, status, headers...)
}

func (p webPage) find(pattern string) (found []string) {
	for _, match := range regexp.MustCompile(pattern).FindAllStringSubmatch(p.text, -1) {
		found = append(found, html.UnescapeString(match[1]))
	}
	return found
}

const consoleTable = "?lakehouse=default&namespace=db&table=t"

func TestConsoleSessionIsATokenThatEndsWithItsKey(t *testing.T) {
	t.Parallel()
	tarn := servertest.Start(t)
	key := tarn.Principal("analyst").Key
	b := newBrowser(t, tarn.URL)
	assert.Equal(t, "/console/sign-in?next=grants%3Frole%3Dx", b.do(http.MethodGet, "grants?role=x", "", http.StatusSeeOther).Header.Get("Location"))
	reply := b.post("sign-in?next=grants%3Frole%3Dx", "key=+"+key+"%0A", http.StatusSeeOther)
	assert.Equal(t, "/console/grants?role=x", reply.Header.Get("Location"))
	cookie := reply.Cookies()[0]
	assert.NotContains(t, cookie.Value, key)
	assert.Equal(t, []any{true, false, http.SameSiteLaxMode, "/console/", 3600}, []any{cookie.HttpOnly, cookie.Secure, cookie.SameSite, cookie.Path, cookie.MaxAge})
	tarn.WithKey("").Get("/admin/v1/whoami", "Cookie", cookie.Name+"="+cookie.Value).Want(http.StatusUnauthorized)

	tarn.Restart()
	b.client.CloseIdleConnections()
	assert.Empty(t, b.get("").Cookies(), "a fresh session is not renewed")
	_, token, _ := strings.Cut(cookie.Value, "~")
	due := newBrowser(t, tarn.URL).do(http.MethodGet, "", "", http.StatusOK, "Cookie", cookie.Name+"=0~"+token)
	assert.Equal(t, 3600, due.Cookies()[0].MaxAge, "one that is due is")

	tarn.Delete("/admin/v1/principals/analyst/keys/" + tarn.Get("/admin/v1/principals/analyst/keys").Get("keys.0.id").String()).Want(http.StatusNoContent)
	assert.Negative(t, b.do(http.MethodGet, "", "", http.StatusSeeOther).Cookies()[0].MaxAge)
	b.post("create-namespace?lakehouse=default", "name=x", http.StatusUnauthorized)

	assert.True(t, b.post("sign-in", "key="+servertest.AdminKey, http.StatusSeeOther, "X-Forwarded-Proto", "https").Cookies()[0].Secure)
}

func TestSigningOutEndsEveryTokenOfTheSessionAndNoOther(t *testing.T) {
	t.Parallel()
	tarn := servertest.Start(t, "--token-lifetime", "100h")
	b, other := newBrowser(t, tarn.URL), signedIn(t, tarn.URL, servertest.AdminKey)
	cookie := b.post("sign-in", "key="+servertest.AdminKey, http.StatusSeeOther).Cookies()[0]
	assert.InDelta(t, 12*3600, cookie.MaxAge, 600)
	_, token, _ := strings.Cut(cookie.Value, "~")
	traded := askToken(tarn.WithKey(""), []string{"grant_type", "client_credentials", "client_secret", token}).Want(http.StatusOK)
	assert.LessOrEqual(t, traded.Get("expires_in").Int(), int64(cookie.MaxAge), "a renewal adds nothing to the session")
	again := newBrowser(t, tarn.URL)
	again.post("sign-in", "key="+token, http.StatusSeeOther)

	assert.Negative(t, b.post("sign-out", "", http.StatusSeeOther).Cookies()[0].MaxAge)
	for _, copied := range []string{token, traded.Get("access_token").String()} {
		tarn.WithKey(copied).Get("/admin/v1/whoami").WantError(http.StatusUnauthorized, "session has ended")
	}
	again.post("sign-out", "", http.StatusSeeOther)
	other.get("")
	tarn.Get("/admin/v1/audit?action=sign-out&outcome=applied").WantJSON("entries.#.principal", `["admin"]`)
}

func TestConsoleSignInIsThrottledAndAuditedAndStaysOnTheSite(t *testing.T) {
	t.Parallel()
	tarn := servertest.Start(t, "--max-failed-sign-ins", "2")
	b := newBrowser(t, tarn.URL)
	assert.NotContains(t, b.post("sign-in", "key=a-wrong-guess", http.StatusUnauthorized).text, "a-wrong-guess")
	b.do(http.MethodGet, "", "", http.StatusSeeOther, "Cookie", "tarn-session=0~another-guess")
	b.post("sign-in", "key=a-third", http.StatusTooManyRequests)
	tarn.Get("/admin/v1/audit?outcome=denied").WantJSON("entries.#.action", `["whoami","sign-in"]`).WantJSON("entries.0.address", `"127.0.0.1"`)
	for _, next := range []string{"//example.com", "https://example.com", `\example.com`, "../v1/config", "sign-in"} {
		assert.Equal(t, "/console/", b.post("sign-in?next="+url.QueryEscape(next), "key="+servertest.AdminKey, http.StatusSeeOther).Header.Get("Location"))
	}
}

func TestConsoleRefusesChangesFromOtherSites(t *testing.T) {
	t.Parallel()
	tarn := startCatalog(t)
	tarn.Post(dbTables, tableRequest("t")).Want(http.StatusOK)
	b := signedIn(t, tarn.URL, servertest.AdminKey)
	for _, page := range []string{"drop" + consoleTable, "upload" + consoleTable + "&into=db", "sign-in", "sign-out"} {
		for _, from := range [][]string{{"Sec-Fetch-Site", "cross-site"}, {"Sec-Fetch-Site", "same-site"}, {"Origin", "http://example.com"}, {"Origin", "null"}} {
			assert.Empty(t, b.post(page, "key="+servertest.AdminKey, http.StatusForbidden, from...).Cookies())
		}
	}
	b.do(http.MethodGet, "drop"+consoleTable, "", http.StatusNotFound)
	tarn.Get(dbTables + "/t").Want(http.StatusOK)
	b.post("drop"+consoleTable, "", http.StatusOK, "Origin", tarn.URL)
	tarn.Get(dbTables + "/t").Want(http.StatusNotFound)
}

// The crawl takes every link from the first page on, so a new page is covered once one leads to it.
func TestConsolePagesKeepNamesAsTextUnderABasePath(t *testing.T) {
	t.Parallel()
	const name = `<x-evil a='"> {{.}} 100%+/#?&;.ü表`
	const tag = `<x-evil> /#`
	tarn := servertest.Start(t, "--base-path", "/lake")
	namespace, quoted := "/lake/v1/namespaces/"+url.QueryEscape(name+"\x1f"+name), asJSON(name)
	tarn.Post("/lake/v1/namespaces", `{"namespace":[`+quoted+`],"properties":{`+quoted+`:`+quoted+`}}`).Want(http.StatusOK)
	tarn.Post("/lake/v1/namespaces", `{"namespace":[`+quoted+`,`+quoted+`]}`).Want(http.StatusOK)
	tarn.Post(namespace+"/views", tableRequest(name+"v", `"view-version":`+viewVersion(name))).Want(http.StatusOK)
	for _, table := range []string{name, name + "gone"} {
		tarn.Post("/lake/nilus/v1/default/ingest/"+url.QueryEscape(name+"\x1f"+name+"\x1f"+table)+"?schema-naming=direct&comment="+url.QueryEscape(name), `{`+quoted+`:`+quoted+`}`).Want(http.StatusOK)
	}
	tarn.Delete(namespace + "/tables/" + url.QueryEscape(name+"gone")).Want(http.StatusNoContent)
	tarn.Post("/lake/admin/v1/principals", spec.Principal{Name: name, Roles: []string{name}}).Want(http.StatusCreated)
	tarn.Post("/lake/admin/v1/grants", spec.Grant{Role: name, Privilege: "read", Lakehouse: "default", Namespace: []string{name, name}, Table: name + "v"}).Want(http.StatusCreated)
	tarn.Do(http.MethodPut, "/lake/admin/v1/tags/"+url.QueryEscape(tag), spec.Tag{Values: []string{name}, Description: name}).Want(http.StatusOK)
	for _, column := range []string{"", name} {
		change := spec.TagChange{Lakehouse: "default", Namespace: []string{name, name}, Table: name, Column: column, Set: map[string]string{tag: name}}
		tarn.Post("/lake/admin/v1/object-tags", change).Want(http.StatusOK)
	}
	tarn.Post("/lake/admin/v1/grants", spec.Grant{Role: name, Privilege: "list", Lakehouse: "default", Tags: spec.TagExpression{tag: {name}}}).Want(http.StatusCreated)
	masks := []spec.Mask{{Column: name, Mask: "fixed", Value: new(name)}}
	tarn.Post("/lake/admin/v1/policies", spec.Policy{Role: name, Lakehouse: "default", Namespace: []string{name, name}, Table: name, Masks: masks}).Want(http.StatusCreated)

	b := signedIn(t, tarn.URL+"/lake", servertest.AdminKey)
	for _, path := range []string{"/", "/lake", "/lake/", "/lake/console", "/lake/console/no/page"} {
		assert.Equal(t, "/lake/console/", (&browser{t, tarn.URL + path, b.client}).do(http.MethodGet, "", "", http.StatusFound).Header.Get("Location"))
	}
	queue, titles := []string{"./", "./?q=" + url.QueryEscape(name)}, map[string]bool{}
	for i := 0; i < len(queue); i++ {
		link, _, _ := strings.Cut(queue[i], "#")
		if strings.HasPrefix(link, "table?") && strings.HasSuffix(link, "v") {
			assert.Contains(t, b.do(http.MethodGet, link, "", http.StatusSeeOther).Header.Get("Location"), "/lake/console/view?")
			continue
		}
		page := b.get(link)
		if !strings.HasPrefix(page.Header.Get("Content-Type"), "text/html") {
			continue
		}
		assert.Contains(t, page.Header.Get("Content-Security-Policy"), "default-src 'none'; script-src 'self'; style-src 'self';", link)
		assert.Empty(t, page.find(`(?s)((?:<x-evil|<script>|<style| style=| on[a-z]+=|ZgotmplZ|That failed|Not found|`+servertest.AdminKey+`).{0,200})`), link)
		titles[page.find(`<title>(.*) · Tarn`)[0]] = true
		for _, next := range page.find(` (?:href|src)="([^"#][^"]*)`) {
			// The audit log names what is gone, too.
			if !slices.Contains(queue, next) && !strings.Contains(link, "audit") {
				queue = append(queue, next)
			}
		}
	}
	for _, title := range []string{name, name + "." + name + "." + name, name + "." + name + "." + name + "v", "Audit log", "Grants", "Tags", "Policies", "Upload a file"} {
		assert.Contains(t, titles, title)
	}
	table := "table?" + url.Values{"lakehouse": {"default"}, "namespace": {name, name}, "table": {name}}.Encode()
	assert.Equal(t, name, b.get(table + "&tab=rows").find(`<td class="text"><bdi>(.*?)</bdi>`)[0])
	assert.Contains(t, b.get(table+"&tab=connect").text, "export TARN_URL="+tarn.URL+"/lake\n</pre>", "and no line that overwrites TARN_KEY")
}

func TestConsolePreviewKeepsEveryDigitAndIsBounded(t *testing.T) {
	t.Parallel()
	tarn := servertest.Start(t)
	tarn.Post("/nilus/v1/default/ingest/db.t?nilus-columns=false&type-hints=price:decimal(38,9),none:text",
		`{"id":9223372036854775807,"price":"12345678901234567890123456789.000000001","none":null,"word":"null"}`).Want(http.StatusOK)
	b := signedIn(t, tarn.URL, servertest.AdminKey)
	page := b.get("table" + consoleTable + "&tab=rows")
	assert.Equal(t, []string{"9223372036854775807", "12345678901234567890123456789.000000001", "null", "null"}, page.find(`<td class=".*?"><bdi>(.*?)</bdi>`))
	assert.Equal(t, []string{"number", "number", "null", "text"}, page.find(`<td class="(\w+)[^"]*"><bdi>`))
	assert.Contains(t, b.get("download"+consoleTable+"&format=csv").text, "9223372036854775807,")

	tarn.Post("/nilus/v1/default/ingest/db.t?full-refresh", strings.Repeat(`{"text":"`+strings.Repeat("x", 1<<20)+`"}`, 6)).Want(http.StatusOK)
	page = b.get("table" + consoleTable + "&tab=rows")
	assert.Contains(t, page.text, "The first 3 rows")
	assert.Less(t, len(page.text), 20_000)
}

func TestConsoleTellsADottedNamespaceFromNestedOnes(t *testing.T) {
	t.Parallel()
	tarn := servertest.Start(t)
	tarn.Post("/nilus/v1/default/ingest/a.b.t", `{"is":"nested"}`).Want(http.StatusOK)
	tarn.Post("/v1/namespaces", `{"namespace":["a.b"]}`).Want(http.StatusOK)
	b := signedIn(t, tarn.URL, servertest.AdminKey)
	links := b.post("upload?lakehouse=default&namespace=a.b&into=a.b&table=t", `{"is":"dotted"}`, http.StatusOK).find(`href="(.*?)"`)
	assert.Contains(t, b.get(links[0]).text, "<bdi>dotted<")
	assert.NotContains(t, b.get("table?lakehouse=default&namespace=a&namespace=b&table=t&tab=rows").text, "dotted")
}

func TestConsoleUploadPassesItsChoicesOnAndCanBeRetried(t *testing.T) {
	t.Parallel()
	tarn := servertest.Start(t)
	b := signedIn(t, tarn.URL, servertest.AdminKey)
	const page = "upload?lakehouse=default&into=db&table=t&hint=decimal(18,2):price&hint=&partition=16+buckets:id&partition=&partition=identity:city&on-error=skip"
	for range 2 {
		reply := b.post(page, "id,city,price\n1,Oslo,2.5\n2,Pune,1,extra\n", http.StatusOK, "Idempotency-Key", "once")
		assert.Contains(t, reply.text, "1 inserted, 1 set aside")
	}
	tarn.Get(dbTables+"/t").WantJSON("metadata.snapshots.#", "1").WantJSON("metadata.partition-specs.0.fields.#.transform", `["bucket[16]","identity"]`)
	assert.Contains(t, string(tarn.Get("/nilus/v1/default/rows/db.t").Body), `"price":2.50`)
	next := b.post(page, "id,city,price\n3,Lima,1\n4,Rome,1,more\n", http.StatusOK).text
	assert.Contains(t, next, "4,Rome,1,more")
	assert.NotContains(t, next, "Pune", "the bad rows of an earlier load")
}

func TestConsoleListingsComeInPages(t *testing.T) {
	t.Parallel()
	tarn := startCatalog(t)
	var want []string
	for i := range 100 {
		want = append(want, fmt.Sprintf("n%03d", i))
		tarn.Post("/v1/namespaces", `{"namespace":["db","`+want[i]+`"]}`).Want(http.StatusOK)
	}
	for _, name := range []string{"t1", "t2"} {
		tarn.Post(dbTables, tableRequest(name)).Want(http.StatusOK)
	}
	tarn.Post(dbViews, viewRequest("v")).Want(http.StatusOK)
	b := signedIn(t, tarn.URL, servertest.AdminKey)
	want = append(want, "t1", "t2", "v")
	for _, first := range []string{"namespace?lakehouse=default&namespace=db", "?q=DB."} {
		var got []string
		pages := 0
		for next := []string{first}; next != nil; pages++ {
			page := b.get(next[0])
			got, next = append(got, page.find(`class="name".*?<bdi>(.*?)</bdi>`)...), page.find(`rel="next" href="(.*?)"`)
		}
		assert.ElementsMatch(t, want, got, first)
		assert.Equal(t, 2, pages, first)
	}
}

func TestConsoleActsWithTheVisitorsGrantsAndIsAudited(t *testing.T) {
	t.Parallel()
	tarn := servertest.Start(t)
	snapshot := tarn.Post("/nilus/v1/default/ingest/db.t", `{"id":1}`).Get("snapshot-id").String()
	tarn.Post("/nilus/v1/default/ingest/db.t", `{"id":2}`).Want(http.StatusOK)
	tarn.Post("/nilus/v1/default/ingest/db.hidden", `{"id":1}`).Want(http.StatusOK)
	reader, admin := signedIn(t, tarn.URL, tarn.Principal("reader", grantOn("read", "db", "t")).Key), signedIn(t, tarn.URL, servertest.AdminKey)
	assert.NotContains(t, reader.get("").text+reader.get("?q=db").text+reader.get("namespace?lakehouse=default&namespace=db").text, "=hidden")
	reader.do(http.MethodGet, "table?lakehouse=default&namespace=db&table=hidden", "", http.StatusNotFound)
	keyID := tarn.Post("/admin/v1/principals/admin/keys", "{}").Get("id").String()

	for _, step := range []struct{ page, form, action string }{
		{"upload" + consoleTable + "&into=db", `{"id":3}`, "ingest"},
		{"roll-back" + consoleTable, "snapshot=" + snapshot, "roll-back"},
		{"create-ref" + consoleTable, "name=v1&type=tag&snapshot=" + snapshot, "create-ref"},
		{"drop-ref" + consoleTable, "name=v1", "drop-ref"},
		{"set-property" + consoleTable, "name=a&value=1", "commit-table"},
		{"set-property" + consoleTable, "name=a", "commit-table"},
		{"set-property?lakehouse=default&namespace=db", "name=a&value=1", "update-namespace"},
		{"set-property?lakehouse=default", "name=tarn.purge-delay-ms&value=1", "update-lakehouse-properties"},
		{"create-namespace?lakehouse=default&namespace=db", "name=inner", "create-namespace"},
		{"create-principal", "name=etl&roles=a,+b", "create-principal"},
		{"change-principal?name=etl", "roles=b&roles-before=a,+b&disabled=on", "change-principal"},
		{"create-key?name=admin", "id=" + keyID + "&grace=60&days=7", "rotate-key"},
		{"delete-key?name=admin", "id=" + keyID, "delete-key"},
		{"create-grant" + consoleTable, "kind=role&subject=b&privilege=write", "create-grant"},
		{"delete-principal?name=etl", "", "delete-principal"},
		{"rename" + consoleTable, "name=u", "rename-table"},
	} {
		reader.post(step.page, step.form, http.StatusForbidden)
		admin.post(step.page, step.form, http.StatusOK)
		entries := tarn.Get("/admin/v1/audit?pageSize=2&action=" + step.action)
		entries.WantJSON("entries.#.principal", `["admin","reader"]`).WantJSON("entries.#.outcome", `["applied","denied"]`)
	}
	tarn.Get("/admin/v1/grants?role=b").WantJSON("grants.#.table", `["u"]`).WantJSON("grants.0.privilege", `"write"`)
	assert.False(t, tarn.Get(dbTables+"/u").Get("metadata.properties.a").Exists())
}
