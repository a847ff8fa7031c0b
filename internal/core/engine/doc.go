// Package engine holds the rules of a state machine's steps: changes of state,
// nesting, injection, postponing, timeouts, and which tasks and resources belong
// to which state.
//
// It has no goroutine or clock, and holds none of the user's callbacks. Steps go
// in, and effects come out through the [Host]. Package lifecycle runs the
// callbacks around it, in this order:
//
//  1. Reset, run Init with Entry if there is one, and give its step to Start.
//  2. While Entering, run OnEnter with BeginEnter, and give its step to Apply.
//  3. Take an event: from Next if it has one, and otherwise from the mailbox or Due.
//  4. Run OnEvent with Offer, and then AskParents if the machine is nested. Give
//     the last step to Apply, and go to 2.
//  5. To stop, call LeaveAll and CloseAll, and take what was never handled from
//     Leftover.
//
// The active states are numbered by level, from 0 at the root down to the leaf. A
// flat machine, which has no Hierarchy, has only level 0.
//
// To follow a step, read step.go, where it is built, and then apply.go.
package engine
