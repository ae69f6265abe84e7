package webhook_test

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"

	standardwebhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"

	"github.com/logd/logd"
	"github.com/logd/logd/api"
	"github.com/logd/logd/client"
	"github.com/logd/logd/client/webhook"
)

func Example() {
	if err := deliver(); err != nil {
		fmt.Println(err)
	}
	// Output: placed order-7 {"cents":500}
}

const secret = "whsec_YW4gZXhhbXBsZSwgbm90IGEgc2VjcmV0"

func receive(w http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body)
	verifier, err := standardwebhooks.NewWebhook(secret)
	if err != nil || verifier.Verify(body, r.Header) != nil {
		w.WriteHeader(http.StatusUnauthorized)
		return
	}
	fmt.Println(r.Header.Get("Ce-Type"), r.Header.Get("Ce-Subject"), string(body))
}

func deliver() error {
	receiver := httptest.NewServer(http.HandlerFunc(receive))
	defer receiver.Close()
	hook, err := webhook.New(webhook.Config{URL: receiver.URL, Secrets: []string{secret}})
	if err != nil {
		return err
	}

	ctx, stop := context.WithCancel(context.Background())
	defer stop()
	dir, err := os.MkdirTemp("", "example")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	node, err := logd.Open(ctx, logd.Config{Dir: dir})
	if err != nil {
		return err
	}
	defer node.Close()
	c := node.Client()
	if _, err := c.DeclareTopic(ctx, "orders", api.TopicSettings{}); err != nil {
		return err
	}
	position, err := c.Append(ctx, "orders", api.Draft{Key: "order-7", Type: "placed", Value: []byte(`{"cents":500}`), JSON: true})
	if err != nil {
		return err
	}

	route := client.Route(c, "shipping", client.ConsumerConfig{Topics: []string{"orders"}, Start: api.Earliest()}, hook)
	go func() {
		defer stop()
		if err := route.Wait(ctx, position); err != nil {
			fmt.Println(err)
		}
	}()
	return client.Run(ctx, route)
}
