package replica

import "github.com/logd/logd/internal/cluster/peer"

// sizeClass groups commands by length. Each class has its own connection to the leader and
// its own line in the leader's queue, so a command never waits behind a crowd of much larger
// ones, and is never refused because of them.
type sizeClass int

const (
	smallCommands sizeClass = iota
	mediumCommands
	largeCommands
	sizeClasses
)

// classOf counts a compressed command at its plain size, which is what it costs to apply.
func (r *Replica) classOf(command []byte) sizeClass {
	return classOfSize(len(command) + r.applier.machine.Expansion(command))
}

func classOfSize(size int) sizeClass {
	switch {
	case size <= maxSmallCommandBytes:
		return smallCommands
	case size <= maxMediumCommandBytes:
		return mediumCommands
	}
	return largeCommands
}

// lane returns the connection on which a follower forwards commands of this class.
func (c sizeClass) lane() peer.Lane {
	return [sizeClasses]peer.Lane{peer.Forwarding, peer.ForwardingMedium, peer.ForwardingLarge}[c]
}
