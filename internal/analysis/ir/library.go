package ir

import (
	"go/types"
	"strings"
)

// The import paths of Heddle and of the packages that the checker knows best.
const (
	Module      = "github.com/heddle-go/heddle"
	MachinePath = Module + "/machine"
	TaskPath    = Module + "/task"
	WorkerPath  = Module + "/worker"
	DurablePath = Module + "/durable"
)

// IsLibrary reports whether path is one of Heddle's own packages, whose
// behaviour the checker knows and does not work out. The module's programs and
// external tests are users like any other.
func IsLibrary(path string) bool {
	rest, ok := strings.CutPrefix(path, Module+"/")
	if !ok || strings.HasSuffix(path, "_test") {
		return false
	}
	folder, _, _ := strings.Cut(rest, "/")
	switch folder {
	case "abort", "task", "supervisor", "machine", "worker", "durable", "sim", "inspect", "internal":
		return true
	}
	return false
}

// Named returns t if it is the type of that name in the package at path, and
// otherwise nil.
func Named(t types.Type, path, name string) *types.Named {
	n, ok := types.Unalias(t).(*types.Named)
	if ok && n.Obj().Name() == name && n.Obj().Pkg() != nil && n.Obj().Pkg().Path() == path {
		return n
	}
	return nil
}

// IsTask reports whether t is a machine.Work or a machine.Source.
func IsTask(t types.Type) bool {
	return Named(t, MachinePath, "Work") != nil || Named(t, MachinePath, "Source") != nil
}

// OnlyReads reports whether the standard function with this ID looks at its
// arguments without keeping, changing or passing on any of them.
func OnlyReads(id string) bool {
	switch id {
	case "reflect.TypeOf", "slices.Contains", "slices.Index", "slices.Equal":
		return true
	}
	pkg, name, _ := strings.Cut(id, ".")
	prints := pkg == "fmt" || pkg == "log" || pkg == "log/slog"
	return prints && !strings.Contains(strings.ToLower(name), "scan")
}

// specParts numbers the fields of machine.Spec that the checker reads.
var specParts = map[string]int{
	"State":      SpecState,
	"Data":       SpecData,
	"Init":       SpecInit,
	"OnEvent":    SpecOnEvent,
	"OnEnter":    SpecOnEnter,
	"OnExit":     SpecOnExit,
	"OnShutdown": SpecOnShutdown,
	"OnDrop":     SpecOnDrop,
	"Hierarchy":  SpecHierarchy,
	"Label":      SpecLabel,
}

// partNumber returns the number by which instructions know a field of the struct type t.
func partNumber(t types.Type, field int) int {
	spec := Named(t, MachinePath, "Spec")
	if spec == nil {
		return field
	}
	name := spec.Underlying().(*types.Struct).Field(field).Name()
	if n, ok := specParts[name]; ok {
		return n
	}
	return specOthers + field
}
