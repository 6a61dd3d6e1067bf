package cli

import (
	"log/slog"
	"os"

	"github.com/spf13/cobra"

	"tarn/server"
)

func resetAdminKeyCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "reset-admin-key",
		Short: "Replace a lost admin key, on the server's own machine",
		Long: `Replace a lost admin key, on the server's own machine.

Give it the flags that tarn serve gets. With the metastore in the data dir, stop
the server first.`,
		Example: "  tarn reset-admin-key --data-dir /var/lib/tarn",
	}
	config := defineOffline(cmd)
	defineJSON(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if err := config.Resolve(os.Getenv); err != nil {
			return err
		}
		file, err := server.ResetAdminKey(cmd.Context(), config, slog.New(slog.NewTextHandler(cmd.ErrOrStderr(), nil)))
		if err != nil {
			return err
		}
		return offline(cmd).done(map[string]string{"file": file}, "The principal admin has a new key, in %s", file)
	}
	return cmd
}
