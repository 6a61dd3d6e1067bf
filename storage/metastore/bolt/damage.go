package bolt

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"io/fs"
	"log/slog"
	"os"
	"runtime"
	"runtime/debug"
	"strings"
	"syscall"
	"time"

	"go.etcd.io/bbolt"
	bolterrors "go.etcd.io/bbolt/errors"
)

// checkedAtOpen is the size up to which a file is read through before it is used. A larger one is
// read by watch, so that start-up takes no longer with many tables than with few.
const checkedAtOpen = 4 << 20

// openChecked opens a file and looks for damage: bbolt trusts its pages, so damage would otherwise
// show as a crash in some later request, or spread with later writes.
func openChecked(file string) (*bbolt.DB, error) {
	// bbolt would take an empty file for a new one, and serve an empty catalog in place of the lost one.
	if info, err := os.Stat(file); err == nil && info.Size() == 0 {
		return nil, damaged(file, errors.New("it is empty"))
	}
	var db *bbolt.DB
	var handle *os.File
	err := guarded(func() (err error) {
		db, err = bbolt.Open(file, 0o600, &bbolt.Options{
			Timeout: time.Second,
			// Growing the map waits for every reader, so start with more than most catalogs need.
			InitialMmapSize: 1 << 30,
			FreelistType:    bbolt.FreelistMapType,
			OpenFile: func(name string, flag int, mode os.FileMode) (_ *os.File, err error) {
				handle, err = os.OpenFile(name, flag, mode)
				return handle, err
			},
		})
		if err == nil {
			err = db.View(func(tx *bbolt.Tx) error {
				if tx.Size() > checkedAtOpen {
					return checkSize(tx)
				}
				return checkPages(tx)
			})
		}
		return err
	})
	if err == nil {
		return db, nil
	}
	if db != nil {
		_ = db.Close()
	} else if handle != nil {
		_ = handle.Close() // A panic leaves it open.
	}
	_, ofSystem := errors.AsType[syscall.Errno](err)
	_, ofPath := errors.AsType[*fs.PathError](err)
	switch {
	case errors.Is(err, bolterrors.ErrTimeout):
		return nil, fmt.Errorf("the metastore %s is in use by another process: stop it, or choose another --data-dir", file)
	case ofSystem || ofPath:
		return nil, fmt.Errorf("open the metastore %s: %w", file, explain(err))
	}
	return nil, damaged(file, err)
}

func damaged(file string, cause error) error {
	return fmt.Errorf("the metastore %s is damaged (%.200s). The tables' own files are not affected: move it aside, then run `tarn restore BACKUP`, or `tarn recover` if there is no backup", file, cause.Error())
}

// guarded turns into errors the panics and bad memory accesses that damaged pages cause.
func guarded(read func() error) (err error) {
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		switch cause := recover(); cause.(type) {
		case nil:
		case runtime.Error:
			err = errors.New("a page is missing, or points outside the file")
		default:
			err = fmt.Errorf("a page cannot be read: %v", cause)
		}
	}()
	return read()
}

// watch reads every entry beside the first requests. Once it has found damage, every transaction fails.
func (s *Store) watch() {
	err := guarded(func() error {
		return s.db.View(func(tx *bbolt.Tx) error { return checkEntries(tx, s.closing) })
	})
	if err != nil {
		err = damaged(s.db.Path(), err)
		slog.Error("nothing more is read or written", "error", err)
		s.damage.Store(&err)
	}
}

func (s *Store) usable(ctx context.Context) error {
	if damage := s.damage.Load(); damage != nil {
		return *damage
	}
	return ctx.Err()
}

func checkSize(tx *bbolt.Tx) error {
	info, err := os.Stat(tx.DB().Path())
	if err == nil && info.Size() < tx.Size() {
		return fmt.Errorf("it is cut short at %d of %d bytes", info.Size(), tx.Size())
	}
	return err
}

// checkEntries touches every entry, until stop is closed.
func checkEntries(tx *bbolt.Tx, stop <-chan struct{}) error {
	entries := tx.Bucket(bucket)
	if entries == nil {
		return nil
	}
	var last []byte
	cursor := entries.Cursor()
	for key, value := cursor.First(); key != nil; key, value = cursor.Next() {
		select {
		case <-stop:
			return nil
		default:
		}
		if bytes.Compare(key, last) <= 0 {
			return errors.New("its keys are out of order")
		}
		last, _ = key, crc32.ChecksumIEEE(value)
	}
	return nil
}

// checkPages touches every entry first, because bbolt's check runs where guarded cannot reach.
// No write may be under way.
func checkPages(tx *bbolt.Tx) (first error) {
	if err := checkSize(tx); err != nil {
		return err
	}
	if err := checkEntries(tx, nil); err != nil {
		return err
	}
	for err := range tx.Check() {
		if first == nil {
			first = err
		}
	}
	return first
}

// Check reads the whole file, and fails if it is damaged. Writers wait meanwhile.
func (s *Store) Check() error {
	tx, err := s.db.Begin(true)
	if err != nil {
		return err
	}
	defer tx.Rollback() //nolint:errcheck // Nothing was written.
	if err := guarded(func() error { return checkPages(tx) }); err != nil {
		return damaged(s.db.Path(), err)
	}
	return nil
}

// explain says what to do about a full disk. bbolt passes some such errors on as text alone.
func explain(err error) error {
	if strings.Contains(err.Error(), syscall.ENOSPC.Error()) {
		return fmt.Errorf("the disk is full, so free some space on it: %w", err)
	}
	return err
}
