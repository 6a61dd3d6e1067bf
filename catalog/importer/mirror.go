package importer

import (
	"context"

	"tarn/catalog"
	"tarn/spec"
)

func (r *Run) mirror(context.Context, entry, string) (catalog.Taken, error) {
	return catalog.Taken{}, spec.ErrUnprocessable.Errorf("this build cannot read a Delta log")
}
