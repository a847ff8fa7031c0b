package codec

import (
	"encoding/json"
	"reflect"
	"sync"
)

// Decoding takes several times as long as encoding, and every step needs its data as
// a reload would give it. So where the rules of encoding/json are simple, this file
// applies them while it copies the value, and only the parts that have methods of
// their own go through JSON. A test compares the two ways on random values.

// Reload sets *dst, which is zero, to what decoding encoded would give. That is what
// Encode has returned for *src.
func (c *Codec) Reload(encoded []byte, dst, src any) error {
	if c.traits&hasOddities != 0 || hasBadText(encoded) {
		return ReadBack(encoded, dst)
	}
	return reload(reflect.ValueOf(dst).Elem(), reflect.ValueOf(src).Elem())
}

// reload takes two values that are addressable, of which dst is zero.
func reload(dst, src reflect.Value) error {
	plan := planFor(src.Type())
	switch {
	case plan.isExact:
		dst.Set(src)
		return nil
	case plan.needsJSON:
		encoded, err := json.Marshal(src.Addr().Interface())
		if err != nil {
			return err
		}
		return ReadBack(encoded, dst.Addr().Interface())
	}
	switch src.Kind() {
	case reflect.Struct:
		return reloadFields(dst, src, plan.fields)
	case reflect.Array:
		return reloadElements(dst, src)
	}
	if src.IsNil() {
		return nil
	}
	switch src.Kind() {
	case reflect.Pointer:
		dst.Set(reflect.New(src.Type().Elem()))
		return reload(dst.Elem(), src.Elem())
	case reflect.Slice:
		// The spare room saves a step that appends from copying it all again.
		dst.Set(reflect.MakeSlice(src.Type(), src.Len(), src.Len()+min(src.Len(), 4)))
		return reloadElements(dst, src)
	}
	return reloadMap(dst, src)
}

func reloadElements(dst, src reflect.Value) error {
	if planFor(src.Type().Elem()).isExact {
		reflect.Copy(dst, src)
		return nil
	}
	for i := range src.Len() {
		if err := reload(dst.Index(i), src.Index(i)); err != nil {
			return err
		}
	}
	return nil
}

func reloadMap(dst, src reflect.Value) error {
	t := src.Type()
	dst.Set(reflect.MakeMapWithSize(t, src.Len()))
	key := reflect.New(t.Key()).Elem()
	from, to := reflect.New(t.Elem()).Elem(), reflect.New(t.Elem()).Elem()
	for entry := src.MapRange(); entry.Next(); {
		key.SetIterKey(entry)
		from.SetIterValue(entry)
		to.SetZero()
		if err := reload(to, from); err != nil {
			return err
		}
		dst.SetMapIndex(key, to)
	}
	return nil
}

func reloadFields(dst, src reflect.Value, fields []fieldPlan) error {
	for _, f := range fields {
		from := src.FieldByIndex(f.index)
		if f.omitEmpty && isEmpty(from) || f.omitZero && isZero(from) {
			continue
		}
		if err := reload(dst.FieldByIndex(f.index), from); err != nil {
			return err
		}
	}
	return nil
}

// isEmpty reports whether omitempty leaves v out.
func isEmpty(v reflect.Value) bool {
	switch v.Kind() {
	case reflect.Array, reflect.Map, reflect.Slice, reflect.String:
		return v.Len() == 0
	case reflect.Struct:
		return false
	}
	return v.IsZero()
}

type zeroReporter interface{ IsZero() bool }

// isZero reports whether omitzero leaves v out.
func isZero(v reflect.Value) bool {
	receiver := v.Addr()
	if v.Kind() == reflect.Pointer {
		receiver = v
	}
	if reporter, ok := reflect.TypeAssert[zeroReporter](receiver); ok && !receiver.IsNil() {
		return reporter.IsZero()
	}
	return v.IsZero()
}

// A plan says how to reload the values of one type.
type plan struct {
	isExact   bool        // it comes back as it is
	needsJSON bool        // only JSON can tell how it comes back
	fields    []fieldPlan // of a struct: those that are stored, embedded ones included
}

type fieldPlan struct {
	index               []int
	omitEmpty, omitZero bool
}

// knownPlans caches planFor. Its keys are reflect.Types.
var knownPlans sync.Map

func planFor(t reflect.Type) *plan {
	if known, ok := knownPlans.Load(t); ok {
		return known.(*plan)
	}
	p := &plan{isExact: traitsOf(t) == 0, needsJSON: hasOwnMethods(t) || isNumber(t)}
	switch t.Kind() {
	case reflect.Pointer:
		// A pointer to something that is written as null comes back nil.
		elem := t.Elem()
		mayBeNull := elem.Kind() == reflect.Pointer || elem.Kind() == reflect.Slice || elem.Kind() == reflect.Map
		p.needsJSON = mayBeNull || hasOwnMethods(elem)
	case reflect.Map:
		p.needsJSON = p.needsJSON || hasOwnMethods(t.Key())
	case reflect.Struct:
		if !p.needsJSON {
			p.fields = planFields(t, nil)
		}
	}
	knownPlans.Store(t, p)
	return p
}

// isNumber reports whether t is json.Number, whose empty value comes back as "0".
func isNumber(t reflect.Type) bool { return t == reflect.TypeFor[json.Number]() }

// planFields plans the fields of a struct that is embedded at index.
func planFields(t reflect.Type, index []int) (fields []fieldPlan) {
	for f := range t.Fields() {
		fieldIndex := append(index[:len(index):len(index)], f.Index...)
		switch {
		case isSkipped(f):
		case f.Anonymous && f.Type.Kind() == reflect.Struct && taggedName(f) == "":
			fields = append(fields, planFields(f.Type, fieldIndex)...)
		case f.IsExported():
			fields = append(fields, fieldPlan{fieldIndex, hasOption(f, "omitempty"), hasOption(f, "omitzero")})
		}
	}
	return fields
}

// isOdd reports whether a part of type t could come back otherwise from inside a value
// than it does by itself.
func isOdd(t reflect.Type) bool {
	switch t.Kind() {
	case reflect.Pointer:
		return t.Name() != "" // the methods of what it points to may be missed
	case reflect.Slice:
		return t.Elem().Kind() == reflect.Uint8 && hasOwnMethods(t.Elem()) // it may be base64
	case reflect.Struct:
		return t.Name() == "" && hasOwnMethods(t) // its unmarshaler is not used
	}
	return false
}

// isOddField is isOdd for the field of a struct that has no methods.
func isOddField(f reflect.StructField) bool {
	isPlainlyEmbedded := f.Type.Kind() != reflect.Pointer && !hasOwnMethods(f.Type) && (f.IsExported() || taggedName(f) == "")
	return hasOption(f, "string") || f.Anonymous && !isPlainlyEmbedded
}
