package ingest

import (
	"bufio"
	"bytes"
	"cmp"
	"errors"
	"io"

	"tarn/ingest/decode"
	"tarn/ingest/internal/scratch"
	"tarn/spec"
)

// smallBody is the size up to which a body stays in memory, and its rows share files with others.
const smallBody = 256 << 10

const spoolBlock = 256 << 10

// Body is a request's body, kept until its commit so that it can be read again.
type Body struct {
	*io.SectionReader
	file *scratch.File
}

// Spool reads a body to its end. The caller must close the result.
func (s *Service) Spool(r io.Reader) (*Body, error) {
	r = clientReader{io.LimitReader(r, s.limits.BodyBytes+1)}
	var head bytes.Buffer
	size, err := head.ReadFrom(io.LimitReader(r, smallBody+1))
	body := &Body{SectionReader: io.NewSectionReader(bytes.NewReader(head.Bytes()), 0, size), file: scratch.In(s.spoolDir)}
	if err == nil && size > smallBody {
		err = body.overflow(io.MultiReader(&head, r))
	}
	if err == nil {
		err = s.CheckSize(body.Size())
	}
	if err != nil {
		body.Close()
		return nil, err
	}
	return body, nil
}

// Buffer keeps what a function writes in the spool. The caller must close the result.
func (s *Service) Buffer(write func(io.Writer) error) (*Body, error) {
	file := scratch.In(s.spoolDir)
	if err := write(file); err != nil {
		file.Close()
		return nil, err
	}
	return &Body{SectionReader: file.Since(0), file: file}, nil
}

// CheckSize refuses a body that is known to be too large.
func (s *Service) CheckSize(size int64) error {
	if size > s.limits.BodyBytes {
		return spec.ErrTooLarge.Errorf("the body is larger than the limit of %d bytes (max-body-size); send it in parts", s.limits.BodyBytes)
	}
	return nil
}

func (b *Body) overflow(r io.Reader) error {
	// Whole, aligned blocks let the system cache the file in large pages, at a fraction of the cost.
	blocks := bufio.NewWriterSize(b.file, spoolBlock)
	_, err := blocks.ReadFrom(r)
	err = cmp.Or(err, blocks.Flush())
	b.SectionReader = b.file.Since(0)
	return err
}

// Close frees the body's room on disk.
func (b *Body) Close() { b.file.Close() }

// Open returns the records of a body, whose media type counts only if it is specific. The caller
// must close the result.
func (s *Service) Open(body *Body, contentType string, opts *Options) (*decode.File, error) {
	decoding := opts.Decode
	decoding.ContentType, decoding.Limits, decoding.TempDir = contentType, s.limits.Limits, s.spoolDir
	return decode.Open(body.SectionReader, decoding)
}

// clientReader tells a failure to read the request from a failure to write the spool.
type clientReader struct{ io.Reader }

func (r clientReader) Read(p []byte) (int, error) {
	n, err := r.Reader.Read(p)
	if _, known := errors.AsType[spec.Kind](err); err != nil && !known && err != io.EOF { //nolint:errorlint // only a bare EOF is a clean end
		err = spec.ErrBadRequest.Errorf("the body was cut short, so nothing was written: %w", err)
	}
	return n, err
}
