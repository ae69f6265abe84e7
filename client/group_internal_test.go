package client

// MakeAutoCommitDue makes a group act as if the auto-commit interval had just passed.
func MakeAutoCommitDue(g *Group) { g.lastCommit = g.lastCommit.Add(-autoCommitInterval) }
