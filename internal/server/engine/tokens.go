package engine

import (
	"cmp"
	"strings"

	"github.com/logd/logd/api"
	"github.com/logd/logd/fsm"
	"github.com/logd/logd/fsm/command"
	"github.com/logd/logd/internal/protocol/validate"
	"github.com/logd/logd/internal/protocol/wire"
)

func checkPatterns(field string, patterns []string) *api.Error {
	for _, p := range patterns {
		if p != "*" && validate.Name(field, strings.TrimSuffix(p, "*")) != nil {
			return validate.Invalid(field, `%.200q is not a topic's name, the start of one followed by "*", or "*" alone`, p)
		}
	}
	return validate.Count(field, len(patterns), api.MaxTokenPatterns)
}

func (c *call) createToken(req *wire.CreateTokenRequest) (*wire.CreateTokenReply, error) {
	err := check(validate.Name("name", req.Name), checkPatterns("read", req.Read), checkPatterns("append", req.Append),
		checkPatterns("consume", req.Consume), checkPatterns("admin", req.Admin))
	switch {
	case err != nil:
		return nil, err
	case len(req.Read)+len(req.Append)+len(req.Consume)+len(req.Admin) == 0 && !req.Monitor:
		return nil, validate.Invalid("read", "the token would have no right; give it one of read, append, consume, admin and monitor")
	case req.Hash != "" && !wire.IsHash(req.Hash):
		return nil, validate.Invalid("hash", "it is not a secret's SHA-256 in lower-case hex; leave it out to be given a secret")
	case req.Hash == "" && !c.ID.Deadline.IsZero():
		return nil, validate.Invalid("hash", "a request that may be repeated must give it, since a secret is shown only once")
	}
	if err := c.syncAccess(c.ctx); err != nil { // Once a token exists, every member must require tokens.
		return nil, err
	}
	out, stored := new(wire.CreateTokenReply), command.CreateToken(*req)
	if req.Hash == "" {
		out.Secret = wire.NewSecret()
	}
	stored.Hash = cmp.Or(req.Hash, wire.HashSecret(out.Secret))
	token, err := write(c, fsm.CreateToken, &stored)
	if err != nil {
		return nil, err
	}
	out.Token = *token
	return out, nil
}

func (c *call) listTokens(*wire.Empty) (*wire.TokenList, error) {
	return query(c, func(v *fsm.View) (*wire.TokenList, error) { return &wire.TokenList{Tokens: v.Tokens()}, nil })
}

// revokeToken returns once every member that is up, and not lagging, refuses the token.
func (c *call) revokeToken(req *wire.TokenRequest) (*wire.Empty, error) {
	if err := validate.Name("name", req.Name); err != nil {
		return nil, err
	}
	out, index, err := writeIndexed(c, fsm.RevokeToken, (*command.TokenName)(req))
	if err == nil {
		c.ask(c.ctx, question{Index: index}, 2*answerWait)
	}
	return (*wire.Empty)(out), err
}

func (c *call) confirmToken(req *wire.TokenRequest) (*api.Token, error) {
	if err := validate.Name("name", req.Name); err != nil {
		return nil, err
	}
	return write(c, fsm.ConfirmToken, (*command.TokenName)(req))
}

func (c *call) whoAmI(*wire.Empty) (*api.Caller, error) {
	if c.Caller == nil {
		return &api.Caller{Rights: api.Rights{Admin: []string{"*"}}}, nil
	}
	return &api.Caller{Name: c.Caller.Name, Rights: c.Caller.Rights}, nil
}
