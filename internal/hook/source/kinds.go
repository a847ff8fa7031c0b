package source

// These are the sources that a test driver treats in a way of their own.

// An Activity is outside work that is retried until it is done. It emits exactly
// one event, unless it is cancelled.
type Activity[E any] interface {
	Worker[E]

	// ActivityName returns the name of the durable.Activity.
	ActivityName() string

	// Failure returns the event for a last attempt that failed with err. ok is
	// false if the activity has none.
	Failure(err error) (ev E, ok bool)
}

// A Subscriber reads a topic. That involves nothing outside the program, so a
// test driver can run it for real.
type Subscriber[E any] interface {
	Puller[E]

	// Topic returns the *machine.Topic.
	Topic() any
}
