package format

// A Group is the machines of a kind that are stored with the same state.
type Group struct {
	Version int    // of the Kind that wrote them
	State   string // as JSON; empty for a record that has no machine
	Parents string // the state's ancestors as a JSON array, or empty
	Final   bool
	Retain  int64 // for how long a final machine is kept, or 0 for ever
}

// A Summary is what storage indexes a record by.
type Summary struct {
	Group
	Entered int64 // when the state last changed
	Wake    int64 // when a host must look at the record, or 0
	Tasks   bool  // a host that takes the key over must resume it
}

// Summary returns that of r.
func (r *Record) Summary() Summary {
	s := Summary{Wake: r.Wake}
	for i := range r.Tasks {
		s.Tasks = s.Tasks || r.Tasks[i].NeedsHost()
	}
	if r.Exists() {
		s.Group = Group{Version: r.Version, State: string(r.State), Parents: string(r.Parents), Final: r.Final, Retain: r.Retain}
		s.Entered = r.Entered
	}
	return s
}

// Summarize returns the key and Summary of an encoded record.
func Summarize(record []byte) (key string, s Summary, err error) {
	r, err := Decode[Record](record)
	return string(r.Key), r.Summary(), err
}
