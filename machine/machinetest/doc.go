// Package machinetest tests the orderings that break a state machine. It runs
// a production [machine.Spec] by the same rules as [machine.Start], with no
// goroutine for the machine and no real time.
//
//   - A [Driver] steps one machine through the events that a test chooses.
//   - [Explore] tries every order of one machine's sends, task results and
//     timeouts, and returns a shortest path to the first failure.
//   - [ExploreSystem] does so for machines that send to each other, over a
//     network that may reorder, lose and duplicate, and with crashes.
//
// A task's Work is not run: the test says what it emits. A [Recorder], a [Conn], a
// [Process] and a channel from [NewChan] stand in for what a machine talks to.
//
// # What can be explored
//
// A search copies and compares data and events deeply, with unexported fields,
// maps, slices, pointers and cycles. All that a callback remembers must be in
// its state and data, and it must be deterministic; callbacks are run more than
// once to check that. The clock stands still, and durations are ignored.
//
// States compare with ==. They are not copied, and nor are errors, Heddle's own
// Refs, Replies, contexts and loggers; errors that callbacks make compare by their
// contents. A function, channel, timer or open file is a failure that names the field.
// Use a stand-in for it. For one that never changes, or a pointer whose address
// matters, tag the field:
//
//	now func() time.Time `machinetest:"shared"`
//
// A search uses every core, but calls the functions it was given one at a time,
// on the goroutine that called it. One model always gives one [Report].
package machinetest
