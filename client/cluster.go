package client

import (
	"context"
	"io"
	"time"

	"github.com/logd/logd/api"
	"github.com/logd/logd/internal/protocol/wire"
)

// InitCluster forms a cluster from a node and its peers, once they are all up. It is safe
// to repeat.
func (c *Client) InitCluster(ctx context.Context) (api.Cluster, error) {
	return value(wire.InitCluster.Call(ctx, c.conn(), &wire.Empty{}))
}

// ClusterStatus asks every member for its status, and waits up to a second for those that
// do not answer. It needs no quorum.
func (c *Client) ClusterStatus(ctx context.Context) (api.ClusterStatus, error) {
	return value(wire.GetStatus.Call(ctx, c.conn(), &wire.Empty{}))
}

// RemoveMember takes a node out of the cluster for good. It is refused if the
// voters that are up and have caught up would no longer be a majority.
func (c *Client) RemoveMember(ctx context.Context, name string) (api.Cluster, error) {
	return value(wire.RemoveMember.Call(ctx, c.conn(), &wire.MemberRequest{Name: name}))
}

// ReplaceMember replaces a member that has lost its data with the empty node that has been
// started under the same name. That node becomes a voter once it has caught up.
func (c *Client) ReplaceMember(ctx context.Context, name string) (api.Cluster, error) {
	return value(wire.ReplaceMember.Call(ctx, c.conn(), &wire.MemberRequest{Name: name}))
}

// TransferLeadership makes the named voter the leader. If to is "", any other voter may
// take over.
func (c *Client) TransferLeadership(ctx context.Context, to string) (api.Cluster, error) {
	return value(wire.Transfer.Call(ctx, c.conn(), &wire.TransferRequest{To: to}))
}

// VerifyCluster has every member hash its whole store as of the same Raft entry, and
// compares the hashes. Writes continue meanwhile. A difference is not an error, so check
// the result's Agree.
func (c *Client) VerifyCluster(ctx context.Context) (api.Verification, error) {
	return value(wire.Verify.Call(ctx, c.conn(), &wire.Empty{}))
}

// Backup writes a consistent snapshot of records, consumers, queues and tokens to w, for
// "logd restore". It is not retried. After an error, what was written to w is incomplete,
// and a restore refuses it.
func (c *Client) Backup(ctx context.Context, w io.Writer) error {
	return wire.Backup.Download(ctx, c.conn(), &wire.BackupRequest{}, w)
}

// CreateToken makes a bearer token that never expires, and returns its secret. The cluster
// gets only a hash of the secret, so it cannot be retrieved later.
func (c *Client) CreateToken(ctx context.Context, name string, rights api.Rights) (secret string, err error) {
	return c.CreateTokenUntil(ctx, name, rights, time.Time{})
}

// CreateTokenUntil is [Client.CreateToken] for a token that expires. The zero time means
// never.
func (c *Client) CreateTokenUntil(ctx context.Context, name string, rights api.Rights, expires time.Time) (secret string, err error) {
	secret = wire.NewSecret()
	req := &wire.CreateTokenRequest{Name: name, Rights: rights, Hash: wire.HashSecret(secret), Expires: expires}
	if _, err := wire.CreateToken.Call(ctx, c.conn(), req); err != nil {
		return "", err
	}
	return secret, nil
}

// Tokens lists the tokens in order of name, without their secrets.
func (c *Client) Tokens(ctx context.Context) ([]api.Token, error) {
	reply, err := value(wire.ListTokens.Call(ctx, c.conn(), &wire.Empty{}))
	return reply.Tokens, err
}

// RevokeToken invalidates a token, and ends the streams and polls that use it.
func (c *Client) RevokeToken(ctx context.Context, name string) error {
	_, err := wire.RevokeToken.Call(ctx, c.conn(), &wire.TokenRequest{Name: name})
	return err
}

// ConfirmToken makes a token work again after a restore, which suspends them all.
func (c *Client) ConfirmToken(ctx context.Context, name string) (api.Token, error) {
	return value(wire.ConfirmToken.Call(ctx, c.conn(), &wire.TokenRequest{Name: name}))
}

// WhoAmI returns the name and the rights of the client's own token.
func (c *Client) WhoAmI(ctx context.Context) (api.Caller, error) {
	return value(wire.WhoAmI.Call(ctx, c.conn(), &wire.Empty{}))
}
