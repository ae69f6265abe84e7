package client

import (
	"context"
	"io"
	"time"

	"github.com/logd/logd/api"
	"github.com/logd/logd/internal/protocol/wire"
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
	return value(wire.RemoveMember.Call(ctx, c.conn(), &wire.MemberRequest{Name: name}))
}

// ReplaceMember gives the place of a member that has lost its data to the empty
// node that waits under its name. That node gets its vote when it has caught up.
func (c *Client) ReplaceMember(ctx context.Context, name string) (api.Cluster, error) {
	return value(wire.ReplaceMember.Call(ctx, c.conn(), &wire.MemberRequest{Name: name}))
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
	return c.CreateTokenUntil(ctx, name, rights, time.Time{})
}

// CreateTokenUntil is [Client.CreateToken] for a token that expires. A zero time is never.
func (c *Client) CreateTokenUntil(ctx context.Context, name string, rights api.Rights, expires time.Time) (secret string, err error) {
	secret = wire.NewSecret()
	req := &wire.CreateTokenRequest{Name: name, Rights: rights, Hash: wire.HashSecret(secret), Expires: expires}
	if _, err := wire.CreateToken.Call(ctx, c.conn(), req); err != nil {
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

// ConfirmToken makes a token work again after a restore, which suspends them all.
func (c *Client) ConfirmToken(ctx context.Context, name string) (api.Token, error) {
	return value(wire.ConfirmToken.Call(ctx, c.conn(), &wire.TokenRequest{Name: name}))
}

// WhoAmI returns the name and the rights of the client's own token.
func (c *Client) WhoAmI(ctx context.Context) (api.Caller, error) {
	return value(wire.WhoAmI.Call(ctx, c.conn(), &wire.Empty{}))
}
