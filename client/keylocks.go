package client

import (
	"context"
	"sync"
)

// keyLocks is a mutex for each key. It remembers only the keys that are held or awaited.
type keyLocks struct {
	mu    sync.Mutex
	byKey map[string]*keyLock
}

type keyLock struct {
	held  chan struct{}
	users int
}

// lock waits for a key's turn, or for ctx to end.
func (k *keyLocks) lock(ctx context.Context, key string) (unlock func(), err error) {
	k.mu.Lock()
	if k.byKey == nil {
		k.byKey = map[string]*keyLock{}
	}
	l := k.byKey[key]
	if l == nil {
		l = &keyLock{held: make(chan struct{}, 1)}
		k.byKey[key] = l
	}
	l.users++
	k.mu.Unlock()

	leave := func() {
		k.mu.Lock()
		defer k.mu.Unlock()
		if l.users--; l.users == 0 {
			delete(k.byKey, key)
		}
	}
	select {
	case l.held <- struct{}{}:
		return func() { <-l.held; leave() }, nil
	case <-ctx.Done():
		leave()
		return nil, ctx.Err()
	}
}
