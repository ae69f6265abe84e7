// Package interop tests logd's Kafka port with clients that others wrote. It is a module of its
// own, so that users of logd do not depend on them. README.md says what it needs.
package interop
