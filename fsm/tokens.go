package fsm

import (
	"slices"
	"time"

	"github.com/logd/logd/api"
	"github.com/logd/logd/fsm/command"
	"github.com/logd/logd/internal/protocol/validate"
	"github.com/logd/logd/internal/store"
)

// A token has two rows: its hash under its name, and the rest under its hash.

func tokenNameKey(name string) []byte { return append(store.Tokens.Key(0), name...) }
func tokenHashKey(hash string) []byte { return append(store.Tokens.Key(1), hash...) }

func (s *state) createToken(req *command.CreateToken) (*api.Token, *api.Error) {
	if _, taken := s.batch.Get(tokenNameKey(req.Name)); taken {
		return nil, api.ErrConflict.Errorf("there is a token named %q already; revoke it first, or choose another name", req.Name)
	}
	if _, taken := s.batch.Get(tokenHashKey(req.Hash)); taken {
		return nil, api.ErrConflict.Errorf("another token has the same secret; make a new one")
	}
	count := 1
	for range s.batch.Prefixed(tokenNameKey("")) {
		count++
	}
	if count > api.MaxTokens {
		return nil, validate.TooLarge("name", count, api.MaxTokens, "tokens")
	}
	token := &api.Token{Name: req.Name, Rights: req.Rights, Created: time.UnixMilli(s.Time).UTC(), Expires: req.Expires.UTC()}
	if !token.Expires.IsZero() && !token.Expires.After(token.Created) {
		return nil, validate.Invalid("expires", "%s has passed; it is %s by the cluster's clock", token.Expires.Format(time.RFC3339), token.Created.Format(time.RFC3339))
	}
	if token.Expires.Year() > 9999 { // JSON could not encode it.
		return nil, validate.Invalid("expires", "in UTC it is beyond the year 9999; leave it out for a token that never expires")
	}
	s.batch.Set(tokenNameKey(req.Name), []byte(req.Hash))
	s.batch.Set(tokenHashKey(req.Hash), store.Encode(token))
	return token, nil
}

func (s *state) revokeToken(req *command.TokenName) (*command.None, *api.Error) {
	hash, ok := s.batch.Get(tokenNameKey(req.Name))
	if !ok {
		return nil, validate.Invalid("name", "there is no token named %q, so nothing was revoked; `logd token list` shows the names", req.Name)
	}
	s.batch.Delete(tokenNameKey(req.Name))
	s.batch.Delete(tokenHashKey(string(hash)))
	return none, nil
}

// suspendTokens runs at a restore. A backup brings back the tokens that were revoked after
// it was taken, and nothing says which those are.
func (s *state) suspendTokens() {
	for key, value := range s.batch.Prefixed(tokenHashKey("")) {
		token := store.Decode[api.Token](value)
		token.Suspended = true
		s.batch.Set(key, store.Encode(token))
	}
	s.RootTokens = nil // Those members belong to the old cluster.
}

func (s *state) confirmToken(req *command.TokenName) (*api.Token, *api.Error) {
	hash, ok := s.batch.Get(tokenNameKey(req.Name))
	if !ok {
		return nil, validate.Invalid("name", "there is no token named %q; `logd token list` shows the names", req.Name)
	}
	key := tokenHashKey(string(hash))
	value, _ := s.batch.Get(key)
	token := store.Decode[*api.Token](value)
	token.Suspended = false
	s.batch.Set(key, store.Encode(token))
	return token, nil
}

// Token returns the token whose secret has this hash, or nil.
func (v *View) Token(hash string) *api.Token {
	token, _ := store.Lookup[*api.Token](v.Rows, tokenHashKey(hash))
	return token
}

// Tokens returns every token, sorted by name.
func (v *View) Tokens() (list []api.Token) {
	for _, hash := range v.Rows.Prefixed(tokenNameKey("")) {
		list = append(list, *v.Token(string(hash)))
	}
	return list
}

// rootTokens lists the IDs of the members that were started with root tokens. It is nil
// until the first of them has reported that.
type rootTokens struct {
	Members []string `json:"members,omitzero"`
}

func (s *state) setRootTokens(req *command.SetRootTokens) (*command.None, *api.Error) {
	var members []string
	if s.RootTokens != nil {
		members = slices.DeleteFunc(slices.Clone(s.RootTokens.Members), func(id string) bool { return id == req.Member })
	}
	if req.HasRoots {
		members = append(members, req.Member)
	}
	s.RootTokens = &rootTokens{members}
	return none, nil
}

// RootTokenMembers returns the IDs of the members that have root tokens. The caller must
// not change the slice.
func (v *View) RootTokenMembers() []string {
	if v.rootTokens == nil {
		return nil
	}
	return v.rootTokens.Members
}

// AsksForTokens reports whether every member must require tokens. That starts when the
// first member has root tokens, and ends once none has any and every other token is
// revoked.
func (v *View) AsksForTokens() bool {
	if v.rootTokens == nil || len(v.rootTokens.Members) > 0 {
		return v.rootTokens != nil
	}
	_, _, found := v.Rows.First(store.Tokens.Key(), store.PrefixEnd(store.Tokens.Key()))
	return found
}
