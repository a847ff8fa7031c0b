// Package cell works out what messages do to the record of one key. It does no
// I/O, starts no goroutine and has no clock of its own, so a host and the test
// driver can put different surroundings around the same rules.
//
// The owner of a [Cell] repeats these steps:
//
//  1. Advance, until each message is done. The cell keeps the changed record,
//     and holds back all other effects.
//  2. Seal, and store the record with the rest of the [Commit], as one.
//  3. Send the replies, and Release, which returns the tasks to start.
//
// To follow an event, read ref.go, where it becomes a message; cell.go, which
// decides what the message asks for; try.go, which tries a step; instance.go, which
// runs the callbacks; save.go, which encodes what they changed; accept.go, which adds
// that to the record; and commit.go.
//
// The machine exists in two forms. Its [contents] are encoded, and always those
// after the last step that succeeded. Its [instance] is decoded. A step that fails may
// leave that half changed, so it is then undone, or thrown away and loaded again.
package cell
