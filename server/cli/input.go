package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/spf13/cobra"
)

// standardInput stands in place of a file's name.
const standardInput = "-"

// input is a file's content, which can be read again for each try.
type input struct {
	*io.SectionReader
	name  string
	close func()
}

func openInput(cmd *cobra.Command, name string) (*input, error) {
	if name == standardInput {
		if isTerminal(cmd.InOrStdin()) {
			return nil, usageErrorf("name a file, or pipe one in")
		}
		return keepStream(cmd.Context(), "standard input", cmd.InOrStdin())
	}
	file, err := os.Open(name)
	if err != nil {
		return nil, err
	}
	if info, err := file.Stat(); err == nil && info.Mode().IsRegular() {
		return &input{io.NewSectionReader(file, 0, info.Size()), name, func() { _ = file.Close() }}, nil
	}
	defer file.Close()
	return keepStream(cmd.Context(), name, file)
}

// keepStream copies a pipe to a temporary file.
func keepStream(ctx context.Context, name string, stream io.Reader) (*input, error) {
	file, err := os.CreateTemp("", "tarn-")
	if err != nil {
		return nil, fmt.Errorf("keep %s for retries; set TMPDIR to a folder with room: %w", name, err)
	}
	_ = os.Remove(file.Name()) // where the system keeps an open file's name, discard removes it
	discard := func() {
		_ = file.Close()
		_ = os.Remove(file.Name())
	}
	size, err := io.Copy(file, stream)
	// An interrupt also ends the program that feeds the pipe, which then looks whole.
	if err = errors.Join(err, ctx.Err()); err != nil {
		discard()
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	return &input{io.NewSectionReader(file, 0, size), name, discard}, nil
}

// checkInputs finds a misspelt name before any file is loaded.
func checkInputs(names []string) error {
	for _, name := range names {
		if name == standardInput {
			continue
		}
		if info, err := os.Stat(name); err != nil {
			return err
		} else if info.IsDir() {
			return usageErrorf("%s is a folder; name its files, as in %[1]s/*.csv", name)
		}
	}
	return nil
}
