package server

import (
	"cmp"
	"encoding/json"
	"net/http"
	"strconv"

	"github.com/labstack/echo/v4"

	"tarn/catalog/importer"
	"tarn/spec"
)

// runImport answers with a line for each object as it ends, between a start and a summary.
func runImport(r *request) error {
	var req spec.ImportRequest
	if err := r.decodeStrictly(&req); err != nil {
		return err
	}
	run, err := importer.Start(r.ctx(), r.lakehouse, r.caller, req)
	if err != nil {
		return err
	}
	r.Response().Header().Set(echo.HeaderContentType, mimeJSONLines)
	r.Response().WriteHeader(http.StatusOK)
	lines := json.NewEncoder(r.Response())
	send := func(line any) error {
		defer r.Response().Flush()
		return lines.Encode(line)
	}
	if err := send(spec.ImportStart{Kind: "start", Source: req.Source, Total: run.Total()}); err != nil {
		return err
	}
	summary := spec.ImportSummary{Kind: "summary", DryRun: req.DryRun}
	counts := map[string]*int{
		spec.ImportImported: &summary.Imported, spec.ImportRefreshed: &summary.Refreshed,
		spec.ImportUnchanged: &summary.Unchanged, spec.ImportSkipped: &summary.Skipped,
	}
	err = run.Do(r.ctx(), func(result importer.Result) error {
		if *counts[result.Status]++; result.Err != nil {
			cause := describe(result.Err)
			result.Code, result.Reason = cause.Code, cause.Message
		}
		return send(result.ImportResult)
	})
	if err != nil {
		return err
	}
	return send(summary)
}

func promoteTable(r *request) error {
	force, err := strconv.ParseBool(cmp.Or(r.QueryParam("force"), "false"))
	if err != nil {
		return spec.ErrBadRequest.Errorf("the parameter force must be true or false")
	}
	lags := importer.Lags
	if force {
		lags = nil
	}
	return r.done(r.lakehouse.Promote(r.ctx(), r.caller, r.name, lags))
}
