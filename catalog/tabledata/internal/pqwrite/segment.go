package pqwrite

import (
	"bytes"
	"encoding/binary"
	"iter"
	"math"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/parquet-go/parquet-go/format"

	"tarn/catalog/tabledata/internal/value"
	"tarn/spec"
)

// A segment holds some rows, leaf by leaf, in one run of bytes:
//
//	header: the number of rows, then the offset at which each leaf ends (uint32 each)
//	leaf:   if repeated, the number of slots (uint32) and a repetition level for each;
//	        if it can be absent, a definition level for each; then the values, PLAIN-encoded,
//	        but with a byte for each boolean

var le = binary.LittleEndian

// slots are the places of a field in some rows. An index points into the field's array; where the
// field is absent, it is the complement (^) of the definition level, and so negative.
type slots struct {
	index []int32
	rep   []uint8 // nil outside lists
	// whole means that the field is nowhere absent, and dense that its indexes also follow one another.
	whole, dense bool
}

// Shred makes a segment of the given rows, reusing buf. The columns must have passed Check.
func (s *Schema) Shred(buf []byte, columns []arrow.Array, rows []int32) ([]byte, error) {
	segment := le.AppendUint32(buf[:0], uint32(len(rows)))
	segment = append(segment, make([]byte, 4*len(s.leaves))...)
	at := slots{index: rows, whole: true, dense: len(rows) > 0}
	for k := 1; k < len(rows) && at.dense; k++ {
		at.dense = rows[k] == rows[k-1]+1
	}
	for _, n := range s.root.children {
		var err error
		if segment, err = n.shred(segment, columns[n.source], at); err != nil {
			return nil, err
		}
	}
	if len(segment) > math.MaxInt32 {
		return nil, spec.ErrTooLarge.Errorf("%d rows hold more than 2 GiB; send smaller batches", len(rows))
	}
	return segment, nil
}

func (n *node) shred(dst []byte, arr arrow.Array, at slots) (_ []byte, err error) {
	arr = value.Storage(arr)
	if arr.NullN() > 0 {
		at.whole, at.dense = false, false
		if at.index, err = n.withoutNulls(arr, at.index); err != nil {
			return nil, err
		}
	}
	switch {
	case n.list:
		list := arr.(array.ListLike)
		return n.children[0].shred(dst, list.ListValues(), n.elements(list, at))
	case n.children == nil:
		if dst, err = n.appendValues(n.appendLevels(dst, at), arr, at); err != nil {
			return nil, err
		}
		le.PutUint32(dst[4+4*n.leaf:], uint32(len(dst)))
		return dst, nil
	}
	for _, child := range n.children {
		if dst, err = child.shred(dst, arr.(*array.Struct).Field(child.source), at); err != nil {
			return nil, err
		}
	}
	return dst, nil
}

func (n *node) withoutNulls(arr arrow.Array, index []int32) ([]int32, error) {
	index = slices.Clone(index)
	for k, i := range index {
		if i < 0 || arr.IsValid(int(i)) {
			continue
		}
		if n.field.Required {
			return nil, spec.ErrBadRequest.Errorf("column %q is required, but a row has no value for it", n.name())
		}
		index[k] = ^int32(n.def - 1)
	}
	return index, nil
}

// elements returns the slots of the elements of lists. An empty or absent list keeps one slot.
func (n *node) elements(list array.ListLike, at slots) (out slots) {
	for k, i := range at.index {
		var rep uint8
		if at.rep != nil {
			rep = at.rep[k]
		}
		var start, end int64
		if i >= 0 {
			start, end = list.ValueOffsets(int(i))
			i = ^int32(n.def)
		}
		if start == end {
			out.index, out.rep = append(out.index, i), append(out.rep, rep)
		}
		for ; start < end; start++ {
			out.index, out.rep = append(out.index, int32(start)), append(out.rep, rep)
			rep = n.rep + 1
		}
	}
	return out
}

func (n *node) appendLevels(dst []byte, at slots) []byte {
	if n.rep > 0 {
		dst = append(le.AppendUint32(dst, uint32(len(at.rep))), at.rep...)
	}
	if n.def == 0 {
		return dst
	}
	if at.whole {
		return append(dst, bytes.Repeat([]byte{n.def}, len(at.index))...)
	}
	for _, i := range at.index {
		if i >= 0 {
			dst = append(dst, n.def)
		} else {
			dst = append(dst, uint8(^i))
		}
	}
	return dst
}

func (n *node) appendValues(dst []byte, arr arrow.Array, at slots) ([]byte, error) {
	index := at.index
	switch a := arr.(type) {
	case *array.String:
		for i := range present(index) {
			dst = appendSized(dst, a.Value(i))
		}
	case *array.Binary:
		for i := range present(index) {
			dst = appendSized(dst, a.ValueString(i))
		}
	case *array.FixedSizeBinary:
		for i := range present(index) {
			dst = append(dst, a.Value(i)...)
		}
	case *array.Boolean:
		for i := range present(index) {
			dst = append(dst, 0)
			if a.Value(i) {
				dst[len(dst)-1] = 1
			}
		}
	case *array.Decimal128:
		return n.appendDecimals(dst, a, index)
	default:
		if at.dense {
			start := (arr.Data().Offset() + int(index[0])) * n.width
			return append(dst, arr.Data().Buffers()[1].Bytes()[start:][:len(index)*n.width]...), nil
		}
		if n.width == 4 {
			values := arrow.GetValues[uint32](arr.Data(), 1)
			for i := range present(index) {
				dst = le.AppendUint32(dst, values[i])
			}
			break
		}
		values := arrow.GetValues[uint64](arr.Data(), 1)
		for i := range present(index) {
			dst = le.AppendUint64(dst, values[i])
		}
	}
	return dst, nil
}

func (n *node) appendDecimals(dst []byte, arr *array.Decimal128, index []int32) ([]byte, error) {
	typ := n.arrow.(*arrow.Decimal128Type)
	for i := range present(index) {
		switch v := arr.Value(i); {
		case !v.FitsInPrecision(typ.Precision):
			return nil, spec.ErrBadRequest.Errorf("%s has too many digits for column %q, a %s", v.ToString(typ.Scale), n.name(), n.field.Type)
		case n.physical == format.Int32:
			dst = le.AppendUint32(dst, uint32(v.LowBits()))
		case n.physical == format.Int64:
			dst = le.AppendUint64(dst, v.LowBits())
		default:
			b := value.BigEndian(v)
			dst = append(dst, b[len(b)-n.width:]...)
		}
	}
	return dst, nil
}

func appendSized(dst []byte, v string) []byte {
	return append(le.AppendUint32(dst, uint32(len(v))), v...)
}

func present(index []int32) iter.Seq[int] {
	return func(yield func(int) bool) {
		for _, i := range index {
			if i >= 0 && !yield(int(i)) {
				return
			}
		}
	}
}

// segments yields each segment of blocks that hold whole ones, back to back.
func (s *Schema) segments(blocks [][]byte) iter.Seq[[]byte] {
	return func(yield func([]byte) bool) {
		for _, block := range blocks {
			for len(block) > 0 {
				size := le.Uint32(block[4*len(s.leaves):])
				if !yield(block[:size]) {
					return
				}
				block = block[size:]
			}
		}
	}
}

// column is the content of one leaf, gathered from segments.
type column struct {
	slots            int
	rep, def, values []byte
}

func (c *column) gather(s *Schema, n *node, blocks [][]byte) {
	*c = column{rep: c.rep[:0], def: c.def[:0], values: c.values[:0]}
	size := 0
	for segment := range s.segments(blocks) {
		size += len(s.part(segment, n))
	}
	c.values = slices.Grow(c.values, size)
	for segment := range s.segments(blocks) {
		count, part := le.Uint32(segment), s.part(segment, n)
		if n.rep > 0 {
			count = le.Uint32(part)
			c.rep, part = append(c.rep, part[4:4+count]...), part[4+count:]
		}
		if n.def > 0 {
			c.def, part = append(c.def, part[:count]...), part[count:]
		}
		c.values = append(c.values, part...)
		c.slots += int(count)
	}
}

// part returns the bytes of one leaf.
func (s *Schema) part(segment []byte, n *node) []byte {
	start := uint32(4 + 4*len(s.leaves))
	if n.leaf > 0 {
		start = le.Uint32(segment[4*n.leaf:])
	}
	return segment[start:le.Uint32(segment[4+4*n.leaf:])]
}

// cut splits the first value off plain bytes, and drops its length.
func (n *node) cut(plain []byte) (first, rest []byte) {
	if n.physical != format.ByteArray {
		return plain[:n.width], plain[n.width:]
	}
	end := 4 + le.Uint32(plain)
	return plain[4:end], plain[end:]
}
