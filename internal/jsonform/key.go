package jsonform

import (
	"encoding/base64"
	"unicode/utf8"
)

// EmptyKey is api.EmptyKey. It is not UTF-8, so JSON always holds it as base64.
const EmptyKey = "\xff(empty key)"

// KeyBytes returns the bytes that a key stands for.
func KeyBytes(key string) string {
	if key == EmptyKey {
		return ""
	}
	return key
}

// EncodeKey returns a key in base64.
func EncodeKey(key string) string { return base64.StdEncoding.EncodeToString([]byte(KeyBytes(key))) }

// DecodeKey reads what [EncodeKey] returns.
func DecodeKey(text string) (string, *Error) {
	key, err := decodeBase64([]byte(text))
	switch {
	case err != nil:
		return "", err
	case len(key) == 0:
		return EmptyKey, nil
	case string(key) == EmptyKey:
		return "", Errorf("these bytes are reserved: they stand for the empty key")
	}
	return string(key), nil
}

// SplitKey returns the JSON fields key and key_base64. It sets the second, instead of the first,
// if a JSON string cannot hold the key.
func SplitKey(key string) (text string, inBase64 *string) {
	if utf8.ValidString(key) {
		return key, nil
	}
	return "", new(EncodeKey(key))
}

// JoinKey reads what [SplitKey] returns.
func JoinKey(text string, inBase64 *string) (key string, err *Error) {
	switch {
	case inBase64 == nil:
		return text, nil
	case text != "":
		err = Errorf("give key or key_base64, not both")
	default:
		key, err = DecodeKey(*inBase64)
	}
	if err != nil {
		return "", err.In("key_base64")
	}
	return key, nil
}

// Condition is the JSON of an api.Condition.
type Condition struct {
	Topic     string   `json:"topic"`
	Key       string   `json:"key,omitzero"`
	KeyBase64 *string  `json:"key_base64,omitzero"`
	Tags      []string `json:"tags,omitzero"`
	Types     []string `json:"types,omitzero"`
	After     uint64   `json:"after"`
}
