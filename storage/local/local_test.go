package local

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"tarn/storage"
	"tarn/storage/storagetest"
)

func openIn(t *testing.T, dir string) *Store {
	store, err := Open(dir)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, store.Close()) })
	return store
}

func TestContract(t *testing.T) {
	storagetest.Run(t, func(t *testing.T) storage.Store { return openIn(t, filepath.Join(t.TempDir(), "a root")) })
}

func TestNoKeyLeadsElsewhere(t *testing.T) {
	dir, ctx := t.TempDir(), t.Context()
	outside, store := openIn(t, filepath.Join(dir, "outside")), openIn(t, filepath.Join(dir, "root"))
	require.NoError(t, storagetest.Put(ctx, outside, "file", []byte("outside")))
	require.NoError(t, storagetest.Put(ctx, store, "t2/file", []byte("sibling")))
	require.NoError(t, storagetest.Put(ctx, store, "t1/own", nil))
	for link, target := range map[string]string{
		"absolute": filepath.Join(dir, "outside"), "relative": "../../outside", "sibling": "../t2",
		"to-file": "../../outside/file", "dangling": "../../outside/new",
	} {
		require.NoError(t, os.Symlink(target, filepath.Join(dir, "root/t1", link)))
	}

	for _, key := range []string{"t1/absolute/file", "t1/relative/file", "t1/sibling/file", "t1/to-file", "t1/dangling"} {
		_, err := store.Stat(ctx, key)
		require.ErrorIs(t, err, storage.ErrDenied, key)
		_, err = store.Open(ctx, key, 0, -1)
		require.ErrorIs(t, err, storage.ErrDenied, key)
		require.ErrorIs(t, store.Delete(ctx, key), storage.ErrDenied, key)
		require.Error(t, storagetest.Put(ctx, store, key, nil), key)
	}
	for _, folder := range []string{"t1/absolute", "t1/relative", "t1/sibling", "../outside", filepath.Join(dir, "outside")} {
		for _, key := range []string{folder + "/new", folder + "/deeper/new"} {
			w, err := store.Create(ctx, key)
			require.Error(t, err, key)
			require.Nil(t, w)
		}
		_, err := store.Open(ctx, folder+"/file", 0, -1)
		require.Error(t, err, folder)
		var failures int
		for _, err := range store.List(ctx, folder) {
			require.Error(t, err, folder)
			failures++
		}
		require.Equal(t, 1, failures, folder)
	}

	require.Equal(t, []string{"t1/own", "t2/file"}, storagetest.Keys(t, store, ""))
	require.Equal(t, []string{"file"}, storagetest.Keys(t, outside, ""))
	require.Equal(t, "outside", string(storagetest.Read(t, outside, "file", 0, -1)))
	require.Equal(t, "sibling", string(storagetest.Read(t, store, "t2/file", 0, -1)))
}

func TestNoEmptyFolderIsLeft(t *testing.T) {
	dir := t.TempDir()
	store := openIn(t, dir)
	require.NoError(t, storagetest.Put(t.Context(), store, "a/b/deleted", nil))
	require.NoError(t, store.Delete(t.Context(), "a/b/deleted"))
	w, err := store.Create(t.Context(), "c/d/aborted")
	require.NoError(t, err)
	w.Abort()
	left, err := os.ReadDir(dir)
	require.NoError(t, err)
	require.Empty(t, left)
}

func TestAFileSeenBeforeIsNotSoughtThroughALink(t *testing.T) {
	dir, ctx := t.TempDir(), t.Context()
	store := openIn(t, dir)
	require.NoError(t, storagetest.Put(ctx, store, "t1/file", []byte("own")))
	require.NoError(t, storagetest.Put(ctx, store, "t2/file", []byte("sibling")))
	_, err := store.Stat(ctx, "t1/file")
	require.NoError(t, err)

	require.NoError(t, os.Rename(filepath.Join(dir, "t1"), filepath.Join(dir, "moved")))
	_, err = store.Stat(ctx, "t1/file")
	require.ErrorIs(t, err, storage.ErrNotFound)
	require.NoError(t, os.Symlink("t2", filepath.Join(dir, "t1")))
	_, err = store.Stat(ctx, "t1/file")
	require.ErrorIs(t, err, storage.ErrDenied)
}

func TestAReadStaysInTheFolderThatWasOpened(t *testing.T) {
	dir, ctx := t.TempDir(), t.Context()
	outside, store := openIn(t, filepath.Join(dir, "outside")), openIn(t, filepath.Join(dir, "root"))
	require.NoError(t, storagetest.Put(ctx, outside, "file", []byte("outside")))
	require.NoError(t, storagetest.Put(ctx, store, "file", []byte("own")))

	require.NoError(t, os.Rename(filepath.Join(dir, "root"), filepath.Join(dir, "moved")))
	require.NoError(t, os.Symlink("outside", filepath.Join(dir, "root")))
	_, err := store.Open(ctx, "file", 0, -1)
	require.ErrorIs(t, err, storage.ErrDenied)
}
