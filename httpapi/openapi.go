package httpapi

import (
	_ "embed"
	"net/http"

	"github.com/logd/logd/internal/protocol/httpwire"
	"github.com/logd/logd/internal/protocol/wire"
)

//go:generate go test ./internal/openapi -run TestTheDocumentIsCurrent -rewrite

//go:embed openapi.json
var openAPIDocument []byte

func serveOpenAPI(x *exchange) error {
	if err := x.decode(&wire.Empty{}, x.body); err != nil {
		return err
	}
	x.startWriting()
	write(x.w, http.StatusOK, httpwire.JSONType, openAPIDocument)
	return nil
}
