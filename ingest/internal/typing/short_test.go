package typing

import (
	"math"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestShortNumbersAreReadAsAllOthers(t *testing.T) {
	random, taken := rand.New(rand.NewPCG(3, 4)), 0
	for range 50_000 {
		const symbols = "00000123456789123456789123456789..-e+"
		text := make([]byte, random.IntN(21))
		for i := range text {
			text[i] = symbols[random.IntN(len(symbols))]
		}
		units, decimals, ok := parseShort(text)
		if !ok {
			continue
		}
		taken++
		n, ok := parseNumber(text)
		require.True(t, ok, "%s", text)
		require.Equal(t, n.plain, decimals == 0, "%s", text)
		if whole, _ := n.int64(); decimals == 0 {
			require.Equal(t, whole, units, "%s", text)
		}
		if max(units, -units) < 1e15 {
			f, ok := Reading{strict: true}.float(n, 64)
			require.True(t, ok, "%s", text)
			require.Equal(t, math.Float64bits(f), math.Float64bits(float64(units)/float64(powersOfTen[decimals])), "%s", text)
		}
	}
	require.Greater(t, taken, 10_000)
}
