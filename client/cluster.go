package client

import (
	"context"
	"io"
	"slices"

	"github.com/logd/logd/api"
	"github.com/logd/logd/internal/wire"
)

// InitCluster founds a cluster of a node and its peers, once they are all up. It
// does no harm to repeat it.
func (c *Client) InitCluster(ctx context.Context) (api.Cluster, error) {
	return value(wire.InitCluster.Call(ctx, c.conn(), &wire.Empty{}))
}

// ClusterStatus asks every member for its figures, and waits up to a second for
// those that do not answer. It needs no quorum.
func (c *Client) ClusterStatus(ctx context.Context) (api.ClusterStatus, error) {
	return value(wire.GetStatus.Call(ctx, c.conn(), &wire.Empty{}))
}

// RemoveMember takes a node out of the cluster for good. It is refused if the
// voters that are up would no longer be a majority.
func (c *Client) RemoveMember(ctx context.Context, name string) (api.Cluster, error) {
	return c.unseat(ctx, wire.RemoveMember, name)
}

// ReplaceMember gives the place of a member that has lost its data to the empty
// node that waits under its name. That node gets its vote when it has caught up.
func (c *Client) ReplaceMember(ctx context.Context, name string) (api.Cluster, error) {
	return c.unseat(ctx, wire.ReplaceMember, name)
}

// unseat runs an operation that takes a member's place from it. When a reply is lost
// the retry is refused, since the name then means nobody or the successor. So a
// refusal stands only if the node that had the name is still a member.
func (c *Client) unseat(ctx context.Context, op wire.Typed[wire.MemberRequest, api.Cluster], name string) (api.Cluster, error) {
	before, err := c.currentCluster(ctx)
	if err != nil {
		return api.Cluster{}, err
	}
	after, refusal := value(op.Call(ctx, c.conn(), &wire.MemberRequest{Name: name}))
	i := slices.IndexFunc(before.Members, func(m api.Member) bool { return m.Name == name })
	if code := api.CodeOf(refusal); i < 0 || code != api.ErrInvalid && code != api.ErrWrongState {
		return after, refusal
	}
	if after, err = c.currentCluster(ctx); err != nil {
		return api.Cluster{}, api.ErrOutcomeUnknown.Errorf("the %s was refused (%v), but an earlier try may have happened; look at the cluster's members (%v)", op.Name, refusal, err)
	}
	if slices.ContainsFunc(after.Members, func(m api.Member) bool { return m.ID == before.Members[i].ID }) {
		return api.Cluster{}, refusal
	}
	return after, nil
}

// currentCluster first has the node catch up with the leader.
func (c *Client) currentCluster(ctx context.Context) (api.Cluster, error) {
	if _, err := wire.Ready.Call(ctx, c.conn(), &wire.Empty{}); err != nil {
		return api.Cluster{}, err
	}
	return c.Cluster(ctx)
}

// TransferLeadership makes the named voter lead or, given "", any other than now.
func (c *Client) TransferLeadership(ctx context.Context, to string) (api.Cluster, error) {
	return value(wire.Transfer.Call(ctx, c.conn(), &wire.TransferRequest{To: to}))
}

// VerifyCluster has every member read its whole store as of one entry, and
// compares their hashes. Writes go on meanwhile. A difference is not an error:
// look at Agree.
func (c *Client) VerifyCluster(ctx context.Context) (api.Verification, error) {
	return value(wire.Verify.Call(ctx, c.conn(), &wire.Empty{}))
}

// Backup writes one consistent cut of records, consumers, queues and tokens to w,
// for "logd restore". It makes one attempt. After an error, what w was given is no
// backup, and a restore refuses it.
func (c *Client) Backup(ctx context.Context, w io.Writer) error {
	return wire.Backup.Download(ctx, c.conn(), &wire.BackupRequest{}, w)
}

// CreateToken makes a bearer token, and returns its secret, which cannot be had
// again. The cluster is sent only its hash.
func (c *Client) CreateToken(ctx context.Context, name string, rights api.Rights) (secret string, err error) {
	secret = wire.NewSecret()
	if _, err := wire.CreateToken.Call(ctx, c.conn(), &wire.CreateTokenRequest{Name: name, Rights: rights, Hash: wire.HashSecret(secret)}); err != nil {
		return "", err
	}
	return secret, nil
}

// Tokens lists the tokens by name.
func (c *Client) Tokens(ctx context.Context) ([]api.Token, error) {
	reply, err := value(wire.ListTokens.Call(ctx, c.conn(), &wire.Empty{}))
	return reply.Tokens, err
}

// RevokeToken ends a token, and the streams and polls that are open under it.
func (c *Client) RevokeToken(ctx context.Context, name string) error {
	_, err := wire.RevokeToken.Call(ctx, c.conn(), &wire.TokenRequest{Name: name})
	return err
}

// WhoAmI returns the name and the rights of the client's own token.
func (c *Client) WhoAmI(ctx context.Context) (api.Caller, error) {
	return value(wire.WhoAmI.Call(ctx, c.conn(), &wire.Empty{}))
}
