package bolt_test

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"tarn/storage/metastore"
	"tarn/storage/metastore/bolt"
)

const entries = 300

func filled(t *testing.T) (*bolt.Store, string, []byte) {
	file := filepath.Join(t.TempDir(), "db")
	store := open(t, file)
	require.NoError(t, store.Update(t.Context(), func(tx metastore.Tx) (err error) {
		for i := range entries {
			err = errors.Join(err, tx.Put(fmt.Sprintf("k%03d", i), []byte(fmt.Sprintf("%0100d", i))))
		}
		return err
	}))
	data, err := os.ReadFile(file)
	require.NoError(t, err)
	return store, file, data
}

func TestOpenNamesDamageAndItsCure(t *testing.T) {
	_, _, whole := filled(t)
	page := os.Getpagesize()
	leaf := bytes.Index(whole, []byte("k1500000")) / page * page
	overwrite := func(from, to int, with byte) []byte {
		data := bytes.Clone(whole)
		copy(data[from:to], bytes.Repeat([]byte{with}, to-from))
		return data
	}
	for name, data := range map[string][]byte{
		"empty":                 {},
		"another kind of file":  bytes.Repeat([]byte("id,name\n"), 5000),
		"a few bytes":           whole[:100],
		"cut after its headers": whole[:2*page],
		"cut in the middle":     whole[:leaf],
		"both headers zeroed":   overwrite(0, 2*page, 0),
		"all else zeroed":       overwrite(2*page, len(whole), 0),
		"a page zeroed":         overwrite(leaf, leaf+page, 0),
		"a page of ones":        overwrite(leaf, leaf+page, 0xff),
		"wild offsets":          overwrite(leaf+16, leaf+64, 0x22),
	} {
		file := filepath.Join(t.TempDir(), "db")
		require.NoError(t, os.WriteFile(file, data, 0o600))
		_, err := bolt.Open(t.Context(), file)
		require.ErrorContains(t, err, file+" is damaged", name)
		require.ErrorContains(t, err, "tarn restore", name)
		left, err := os.ReadFile(file)
		require.NoError(t, err)
		require.True(t, bytes.Equal(data, left), "%s: the file was changed", name)
	}
}

func TestCheckFindsDamageDoneWhileOpen(t *testing.T) {
	store, file, whole := filled(t)
	require.NoError(t, store.Check())
	handle, err := os.OpenFile(file, os.O_WRONLY, 0)
	require.NoError(t, err)
	defer handle.Close()
	_, err = handle.WriteAt([]byte("z"), int64(bytes.Index(whole, []byte("k1500000"))))
	require.NoError(t, err)
	require.ErrorContains(t, store.Check(), "is damaged")
}

// large returns the bytes of a file that is checked only after it has been opened.
func large(t *testing.T) []byte {
	store, file, _ := filled(t)
	require.NoError(t, store.Update(t.Context(), func(tx metastore.Tx) error { return tx.Put("large", make([]byte, 5<<20)) }))
	require.NoError(t, store.Close())
	data, err := os.ReadFile(file)
	require.NoError(t, err)
	return data
}

func putOne(tx metastore.Tx) error { return tx.Put("key", []byte("value")) }

func TestALargeFileTakesUpdatesFromTheStart(t *testing.T) {
	file := filepath.Join(t.TempDir(), "db")
	require.NoError(t, os.WriteFile(file, large(t), 0o600))
	store, refusal := open(t, file), errors.New("refused")
	require.ErrorIs(t, store.Update(t.Context(), func(metastore.Tx) error { return refusal }), refusal)
	require.NoError(t, store.Update(t.Context(), putOne))
	require.NoError(t, store.View(t.Context(), func(tx metastore.Reader) error {
		value, err := tx.Get("key")
		require.Equal(t, "value", string(value))
		return err
	}))
	require.NoError(t, store.Check())
}

func TestALargeFileWithDamageIsNeverWritten(t *testing.T) {
	whole, size := large(t), os.Getpagesize()
	// A page starts with its id, its kind and the number of its elements.
	const kindAt, countAt, freeList = 8, 10, 0x10
	for name, spoil := range map[string]func(page []byte){
		"keys out of order": func(page []byte) { copy(page, bytes.ReplaceAll(page, []byte("k1500000"), []byte("z1500000"))) },
		"a page zeroed": func(page []byte) {
			if bytes.Contains(page, []byte("k1500000")) {
				clear(page)
			}
		},
		"a wrong list of free pages": func(page []byte) {
			if binary.NativeEndian.Uint16(page[kindAt:]) == freeList {
				binary.NativeEndian.PutUint16(page[countAt:], 0)
			}
		},
	} {
		file, data := filepath.Join(t.TempDir(), "db"), bytes.Clone(whole)
		for page := range slices.Chunk(data, size) {
			spoil(page)
		}
		require.NoError(t, os.WriteFile(file, data, 0o600))
		read := func(tx metastore.Reader) error {
			_, err := tx.Get("k150")
			return err
		}
		store, err := bolt.Open(t.Context(), file)
		if err == nil { // unless the check was the faster
			require.NotPanics(t, func() { _ = store.View(t.Context(), read) }, name)
			err = store.Update(t.Context(), putOne)
			require.Equal(t, err, store.View(t.Context(), read), name)
			require.Equal(t, err, store.Check(), name)
			require.NoError(t, store.Close())
		}
		require.ErrorContains(t, err, file+" is damaged", name)
		left, err := os.ReadFile(file)
		require.NoError(t, err)
		require.True(t, bytes.Equal(data, left), "%s: the file was changed", name)
	}
}
